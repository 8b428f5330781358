"""The names that a table gave to the values of observations and actions, and the words that some of them take."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from ding_like.utils.errors import UsageError


def folded(name: Any) -> str:
    """A column's name or a word as it is compared: without its letter case, and without spaces around it."""
    return unicodedata.normalize("NFC", " ".join(str(name).split())).casefold()


def word_key(word: Any) -> str:
    """A word as it is compared. One that is a number goes by its value, so that 3 is 3.0."""
    try:
        return repr(float(str(word)))
    except ValueError:
        return folded(word)


def matching(name: Any, names: Iterable[Any]) -> list[Any]:
    """``name`` itself if it is among ``names``, and else those that differ from it only in case and spaces."""
    near = [each for each in names if folded(each) == folded(name)]
    return [each for each in near if each == name] or near


@dataclass(frozen=True)
class ColumnNames:
    """The columns of an observation and of an action, in order, and the options of those that hold words.

    In an observation, a word is one-hot. In an action, it is its index.
    """

    obs: list[str]
    action: list[str]
    words: dict[str, list[str]]
    unordered: list[str] = field(default_factory=list)  # the columns whose words nobody has put in an order

    def describe(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value or key != "unordered"}

    @classmethod
    def rebuild(cls, data: Mapping[str, Any]) -> Self:
        return cls(list(data["obs"]), list(data["action"]), dict(data["words"]), list(data.get("unordered", ())))

    def check_order_is_stated(self) -> None:
        """Before an env is used, which knows its options only by their numbers."""
        if words := {name: self.words[name] for name in self.unordered}:
            raise UsageError(
                f"The words {words} are in the order of the alphabet, and an env may count its options in another. "
                "List them in the env's order as columns['words'], and learn from the table that is read so."
            )

    def check_same(self, other: "ColumnNames") -> None:
        """Refuse a further table whose values would be misread by a network that has learned from this one."""
        for role, ours, theirs in (("obs", self.obs, other.obs), ("action", self.action, other.action)):
            own_keys, their_keys = [*map(folded, ours)], [*map(folded, theirs)]
            if any(key in own_keys for key, own in zip(their_keys, own_keys, strict=False) if key != own):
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
        values: list[float] = []
        for name in self.obs:
            keys = matching(name, row)
            if len(keys) != 1:
                raise UsageError(f"An observation needs one entry {name!r}, but has {list(row)}.")
            values += self._numbers(name, row[keys[0]])
        return np.array(values)

    def _numbers(self, name: str, value: Any) -> list[float]:
        if name in self.words:
            is_it = [float(word_key(word) == word_key(value)) for word in self.words[name]]
            if not any(is_it):
                raise UsageError(f"{name!r} is {value!r}, but in the data it was one of {self.words[name]}.")
            return is_it
        try:
            return [float(np.asarray(value).item())]
        except (TypeError, ValueError):
            raise UsageError(f"{name!r} must be one number, not {value!r}.") from None

    @property
    def has_word_actions(self) -> bool:
        return self.action[0] in self.words

    def in_words(self, action: Any) -> str | list[str]:
        """One action of the space as the table had it: a word for each of its columns."""
        indices: Sequence[int] = np.ravel(action).tolist()
        words = [self.words[name][index] for name, index in zip(self.action, indices, strict=True)]
        return words if len(words) > 1 else words[0]
