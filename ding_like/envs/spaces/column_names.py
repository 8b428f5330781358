"""The names that a table gave to the values of observations and actions, and the words that some of them take."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ding_like.utils.errors import UsageError

_A_VECTOR = re.compile(r"\s*(array\(|tensor\(|\(np\.|\[[\s\[]*([-+.\d]|nan|np\.|True|False)|\([-+.\de]+(,?\s+\S|,\)))")
_AROUND_ENTRIES = re.compile(r"array|tensor|np\.\w+(?=\()|dtype=[\w.]+|[][(),]")


def folded(name: Any) -> str:
    """A column's name or a word as it is compared: without its letter case, and without spaces around it."""
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold()


def word_key(word: Any) -> str:
    """A word as it is compared. One that is a number goes by its value, so that 3 is 3.0."""
    try:
        return repr(float(str(word)))
    except ValueError:
        return folded(word).rstrip(".")


def matching(names: Iterable[Any], header: Iterable[Any]) -> dict[Any, list[Any]]:
    """For each name: itself if ``header`` has it, and else those that differ from it only in case and spaces."""
    alike: dict[str, list[Any]] = {}
    for each in header:
        alike.setdefault(folded(each).lstrip("# "), []).append(each)
    near = {name: alike.get(folded(name).lstrip("# "), []) for name in names}
    return {name: [each for each in near[name] if each == name] or near[name] for name in near}


def find_columns(names: Iterable[Any], header: Any) -> dict[Any, Any]:
    """The name for each of those columns in ``header`` that have one."""
    found = matching(names, header)
    if missing := [repr(name) for name, columns in found.items() if not columns]:
        present = ", ".join(map(repr, list(header)[:50]))
        raise UsageError(f"There is no column {' or '.join(missing[:50])}, only {present}.")
    for name, columns in found.items():
        if len(columns) > 1:
            raise UsageError(f"There are {len(columns)} columns {name!r}. Rename one, or name them all with names=.")
    return {columns[0]: name for name, columns in found.items()}


def is_vector(cell: Any) -> bool:
    return bool(_A_VECTOR.match(cell)) if isinstance(cell, str) else isinstance(cell, list | tuple) or np.ndim(cell) > 0


def entries(cell: Any) -> np.ndarray:
    """The numbers in a cell, which may be an array, nested lists or the text of those. If it holds more, none."""
    try:
        if isinstance(cell, str):
            cell = _AROUND_ENTRIES.sub(" ", cell.replace("True", "1").replace("False", "0")).split()
        array = np.asarray(cell)
        is_nested = array.dtype == object and array.ndim
        return np.concatenate([*map(entries, array)]) if is_nested else array.astype(np.float64).ravel()
    except (TypeError, ValueError):
        return np.zeros(0)


@dataclass(frozen=True)
class ColumnNames:
    """The columns of an observation and of an action, in order, and the options of those that hold words.

    In an observation, a word is one-hot. In an action, it is its index.
    """

    obs: list[str]
    action: list[str]
    words: dict[str, list[str]]
    unordered: list[str] = field(default_factory=list)  # the columns whose words nobody has put in an order
    sizes: dict[str, int] = field(default_factory=dict)  # of the columns that hold vectors

    def describe(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value or key == "words"}

    def layout(self) -> list[str]:
        """What each entry of an observation's vector holds."""

        def of(name: str) -> list[str]:
            if name in self.words:
                return [f"1 if {name} is {word}, else 0" for word in self.words[name]]
            return [f"{name}[{entry}]" for entry in range(self.sizes[name])] if name in self.sizes else [name]

        return [entry for name in self.obs for entry in of(name)]

    def check_order_is_stated(self) -> None:
        """Before an env is used, which knows its options only by their numbers."""
        if words := {name: self.words[name] for name in self.unordered}:
            raise UsageError(
                f"The words {words} are in no stated order, and an env may count its options in another. "
                "List them in the env's order as columns['words'], and learn from the table that is read so."
            )

    def check_same(self, other: "ColumnNames") -> None:
        """Refuse a further table whose values would be misread by a network that has learned from this one."""
        for role, ours, theirs in (("obs", self.obs, other.obs), ("action", self.action, other.action)):
            own_keys, their_keys = [*map(folded, ours)], [*map(folded, theirs)]
            if {key for key, own in zip(their_keys, own_keys, strict=False) if key != own} & set(own_keys):
                raise UsageError(
                    f"The agent has learned with columns[{role!r}] = {ours}, not {theirs}. Give that order."
                )
            for own, their in zip(ours, theirs, strict=False):
                words, their_words = self.words.get(own, []), other.words.get(their, [])
                if words and their_words and [*map(word_key, words)] != [*map(word_key, their_words)]:
                    raise UsageError(
                        f"The agent has learned with the words {words}, but the table's {their!r} has {their_words}. "
                        f"Load it with columns['words'] = { {their: words} }."
                    )

    def named_rows(self, obs: Any) -> list[dict[Any, Any]] | dict[Any, Any] | None:
        """``obs`` as a dict, or a list of them, if it is a row or rows by name. None if its values go by position."""
        if hasattr(obs, "columns"):  # a DataFrame
            return obs.to_dict("records")
        if hasattr(obs, "_asdict"):  # a named tuple
            return obs._asdict()
        if isinstance(obs, Mapping) or (hasattr(obs, "keys") and list(obs.keys()) != list(range(len(obs)))):
            return dict(obs)
        if isinstance(obs, list | tuple) and obs and isinstance(self.named_rows(obs[0]), dict):
            return [self.named_rows(row) or {} for row in obs]  # type: ignore[misc]
        return None

    def vector(self, row: Mapping[Any, Any]) -> np.ndarray:
        """The observation in a row. Further entries are ignored."""
        keys = {name: key for key, name in find_columns(self.obs, row).items()}
        return np.concatenate([self._numbers(name, row[keys[name]]) for name in self.obs])

    def _numbers(self, name: str, value: Any) -> Any:
        if name in self.words:
            is_it = [float(word_key(word) == word_key(value)) for word in self.words[name]]
            if not any(is_it):
                raise UsageError(f"{name!r} is {value!r}, but in the data it was one of {self.words[name]}.")
            return is_it
        if len(numbers := entries(value)) != (size := self.sizes.get(name, 1)):
            raise UsageError(f"{name!r} must be {'one number' if size == 1 else f'{size} numbers'}, not {value!r}.")
        return numbers

    @property
    def has_word_actions(self) -> bool:
        return self.action[0] in self.words

    def in_words(self, action: Any) -> str | list[str]:
        """One action of the space as the table had it: a word for each of its columns."""
        words = [self.words[name][index] for name, index in zip(self.action, np.ravel(action), strict=True)]
        return words if len(words) > 1 else words[0]
