"""A table's cells as numbers, words, flags and times. A cell that is ambiguous is refused by its row and column."""

import contextlib
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ding_like.data.datasets.tables.reading import import_pandas
from ding_like.data.datasets.unread_ends import OF_EPISODES
from ding_like.envs.spaces.column_names import folded, word_key
from ding_like.utils.errors import UsageError

_MOST_WORDS = 100
_TRUTH = {"true": "1", "false": "0"}
_FLAG_WORDS = _TRUTH | {"yes": "1", "no": "0"}
_A_LIST = r"\[[-+.,\s\[]*\d[-+.,\de\s\[\]]*\]"
_LIKE_A_NUMBER = r"[-+−(]?[$€£]?\s*[-−]?[.,]?\d"  # noqa: RUF001


def refuse_cell(column: Any, bad: Any, fault: str) -> NoReturn:
    """For the first cell in which ``bad`` is true."""
    first = column[np.asarray(bad)].iloc[:1]
    value = "" if first.isna().any() else f" is {first.tolist()[0]!r}, which"
    raise UsageError(f"In {column.index.name} {first.index[0]} of the table, {column.name!r}{value} {fault}")


def _text(column: Any) -> Any:
    """Without spaces around it. An empty cell is NA."""
    text = column.astype("string").str.strip()
    return text.mask(text == "")


def holds_words(column: Any) -> bool:
    """Whether no cell is, or starts like, a number. So "Shutdown" among measurements is an error, and no category."""
    if column.dtype.kind in "biufmM":
        return False
    text = _text(column.dropna().map(str).drop_duplicates()).dropna()
    if (is_list := text.str.fullmatch(_A_LIST)).any():  # or each different vector would become a category
        refuse_cell(text, is_list, "is a list of numbers. Give each of its entries a column.")
    return bool(len(text)) and not (text.str.match(_LIKE_A_NUMBER) | text.str.lower().isin(_TRUTH)).any()


def numbers(column: Any, options: Mapping[str, Any], words: Mapping[str, str] = _TRUTH) -> np.ndarray:
    """NaN where a cell is empty. ``options`` are those with which the table was read."""
    if column.dtype.kind in "mM":
        refuse_cell(column, column.notna(), "is a time, and no number. Name it as columns['time'].")
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        # One odd cell leaves a whole column as text, to which pandas has then not applied its options.
        text = _text(column).str.lower().replace(words).str.replace("\N{MINUS SIGN}", "-")
        if thousands := options.get("thousands"):
            text = text.str.replace(thousands, "", regex=False)
        if (decimal := options.get("decimal", ".")) != ".":
            text = text.str.replace(".", "?", regex=False).str.replace(decimal, ".", regex=False)
        values = import_pandas().to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if (bad := np.isnan(values) & text.notna().to_numpy()).any():
            refuse_cell(column, bad, f"is no number. {_cure(str(column[bad].iloc[0]).strip(), bad)}")
    if (bad := np.abs(values) > np.finfo(np.float32).max).any():
        refuse_cell(column, bad, "is too large. If it stands for a missing value, list it in na_values=.")
    return values


def _cure(cell: str, bad: np.ndarray) -> str:
    if re.fullmatch(r"[-+]?[\d.,' ]*\d([eE][-+]?\d+)?", cell):
        return "Say how numbers are written: decimal=',' for decimal commas, and thousands= for a mark between digits."
    if bad.mean() > 0.5:
        return "Remove units and signs such as %, or list the column's words in columns['words']."
    missing = f"If it stands for a missing value, pass na_values={['', cell]}, and missing='drop' or missing='hold'."
    return missing + " If that row holds units, leave it out with skiprows=[1]." * bool(bad[0])


def flags(column: Any, options: Mapping[str, Any]) -> np.ndarray:
    """An empty cell is false, since logs often mark only the rows in which something ends."""
    values = np.nan_to_num(numbers(column, options, _FLAG_WORDS))
    if (bad := (values != 0) & (values != 1)).any():
        refuse_cell(column, bad, "is neither true nor false. Use 1 and 0.")
    return values == 1


def marks(column: Any, options: Mapping[str, Any]) -> np.ndarray:
    """A column of any kind as flags, else as numbers, else as text. Only an id continues through empty cells."""
    for read in (lambda: flags(column, options), lambda: numbers(filled_down(column), options)):
        with contextlib.suppress(UsageError):
            return np.nan_to_num(read())
    is_id = OF_EPISODES.search(str(column.name))
    return _text(filled_down(column) if is_id else column).fillna("").to_numpy(str)


def states_order(column: Any) -> bool:
    """Whether it is categorical, with another order than the one that pandas gives by itself."""
    return hasattr(column, "cat") and (column.cat.ordered or not column.cat.categories.is_monotonic_increasing)


def words_in(column: Any) -> list[str]:
    """In the order of a categorical column, and else by the alphabet. Each has its commonest spelling."""
    if hasattr(column, "cat"):
        return [str(word).strip() for word in column.cat.categories]
    spellings = {folded(word): word for word in reversed(_text(column).value_counts().index)}
    if len(spellings) > _MOST_WORDS:
        raise UsageError(f"{column.name!r} has {len(spellings):,} different words. The limit is {_MOST_WORDS}.")
    return [spellings[key] for key in sorted(spellings)]


def word_indices(column: Any, words: Sequence[Any]) -> np.ndarray:
    """NaN where a cell is empty."""
    text = _text(column)
    index = {word_key(word): number for number, word in enumerate(words)}
    if len(index) < len(words):
        raise UsageError(f"The words of {column.name!r} must all differ, unlike {list(words)}.")
    known = {cell: index.get(word_key(cell), -1) for cell in text.dropna().unique()}
    values = text.map(known).to_numpy(np.float64, na_value=np.nan)
    if (values < 0).any():
        refuse_cell(column, values < 0, f"is none of its words, {list(words)}.")
    return values


def _trimmed(column: Any) -> Any:
    return column if column.dtype.kind in "biufmM" else _text(column)


def is_empty(column: Any) -> np.ndarray:
    return _trimmed(column).isna().to_numpy()


def filled_down(column: Any) -> Any:
    """An empty cell continues the one above."""
    return _trimmed(column).ffill()


def time_readings(column: Any, options: Mapping[str, Any]) -> list[np.ndarray]:
    """The times as numbers, NaN where empty. Dates such as 01/02/2024 can have two readings."""
    pd = import_pandas()
    if column.dtype.kind == "m":
        return [column.dt.total_seconds().to_numpy()]
    if column.dtype.kind in "biuf":
        return [numbers(column, options)]
    text = column if column.dtype.kind == "M" else _text(column)
    if column.dtype.kind != "M" and text.dropna().str.fullmatch(r"[-+]?\d*[.,]?\d+").all():
        return [numbers(column, options)]

    def parsed(**how: Any) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # of formats that it has to guess
            times = pd.to_datetime(text, errors="coerce", utc=True, **how)
        return (times - times.min()).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)

    def unread(reading: np.ndarray) -> np.ndarray:
        return np.isnan(reading) & text.notna().to_numpy()

    readings = [parsed(format=options.get("date_format") or "ISO8601")]
    if unread(readings[0]).any() and not options.get("date_format"):
        readings = [
            parsed(dayfirst=each) for each in ([options["dayfirst"]] if "dayfirst" in options else (False, True))
        ]
    if whole := [reading for reading in readings if not unread(reading).any()]:
        return whole
    fault = "is no time like the others. Pass date_format= or, for a last row of totals, skipfooter=1."
    refuse_cell(column, min(map(unread, readings), key=np.sum), fault)
