"""A table's cells as numbers, vectors, words and flags. A cell that is ambiguous is refused by its row and column."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ding_like.data.datasets.tables.request import Options, needed
from ding_like.data.datasets.unread_ends import OF_EPISODES
from ding_like.envs.spaces.column_names import entries, is_vector, word_key
from ding_like.utils.errors import UsageError

_MOST_WORDS = 100
_MISSING = r"|n\.?a\.?|#?n/a|-?nan|nat|null|<na>|\\n|\?|--+|#[a-z/0]+[!?]"  # the last: a spreadsheet's errors
_TRUTH = {"true": "1", "false": "0"}
_FLAG_WORDS = _TRUTH | {"yes": "1", "no": "0"}
_LIKE_A_NUMBER = r"\{|[-+−(\[]*[$€£]?\s*[-−]?[.,]?\d"  # noqa: RUF001
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"  # between thousands


def refuse_cell(column: Any, bad: Any, fault: str) -> NoReturn:
    """For the first cell in which ``bad`` is true."""
    first = column[np.reshape(bad, (len(column), -1)).any(1)].iloc[:1]
    value = "" if first.isna().any() else f" is {first.tolist()[0]!r:.200}, which"
    raise UsageError(f"In {column.index.name or 'row'} {first.index[0]} of the table, {column.name!r}{value} {fault}")


def text_of(column: Any, missing: str = _MISSING) -> Any:
    """Without spaces around it. A cell that is empty, or marked as missing, is NA."""
    text = column.astype("string").str.strip()
    return text.mask(text.str.fullmatch(f"(?:{missing})", case=False).fillna(False))


def holds_vectors(column: Any) -> bool:
    return column.dtype.kind not in "biufmM" and any(map(is_vector, column.dropna()[:100]))


def has_decimal_commas(frame: Any, names: list[Any]) -> bool:
    """One mark serves the whole table. 1,234 does not tell which, and a further column's 1,2 may be a list."""
    has_semicolons, has_points, unclear = frame.attrs["sep"] == ";", False, None
    for name, column in (frame if has_semicolons else frame[names]).items():
        if column.dtype.kind == "f":
            has_points |= (column % 1 > 0).any()
        elif column.dtype.kind not in "biumM" and not holds_vectors(column):
            text = text_of(column).dropna().str.strip("-+−()$€£ ")  # noqa: RUF001
            commas = text[text.str.fullmatch(rf"\d[\d.{_SPACES}]*,\d+([eE][-+]?\d+)?")]
            if name in names and not commas.str.fullmatch(r"[1-9]\d{0,2},\d{3}").all():
                return True
            unclear = commas if len(commas) else unclear
            has_points |= text.str.fullmatch(r"[\d,]*\.\d+").any()
    if unclear is not None and has_semicolons == has_points:
        refuse_cell(unclear, unclear.notna(), "has two readings. Pass decimal=',' or decimal='.'.")
    return unclear is not None and has_semicolons


def values(column: Any, words: list[str] | None, options: Options) -> np.ndarray:
    """A row for each cell: a word's index, a number or a vector. It is NaN where the cell has no value."""
    if words:
        index = {word_key(word): number for number, word in enumerate(words)}
        if len(index) < len(words):
            raise UsageError(f"The words of {column.name!r} must all differ, unlike {words}.")
        text = text_of(column, "")  # a mark such as NA may be one of the words
        known = {cell: index.get(word_key(cell), np.nan) for cell in text.dropna().unique()}
        found = text.map(known).to_numpy(np.float64, na_value=np.nan)
        if (bad := np.isnan(found) & text_of(column).notna().to_numpy()).any():
            refuse_cell(column, bad, f"is none of its words, {words}.")
        return found[:, None]
    return _vectors(column) if holds_vectors(column) else numbers(column, options)[:, None]


def _vectors(column: Any, size: int | None = None) -> np.ndarray:
    rows = [entries(cell) for cell in column.to_numpy(object, na_value=np.nan)]
    size = size or max(map(len, rows[:100])) or 1
    bad = np.array([len(row) != size for row in rows])
    bad[bad] = text_of(column[bad]).notna()
    if bad.any():
        refuse_cell(column, bad, f"is no vector of {size} numbers." if size > 1 else "cannot be read as numbers.")
    return _in_range(column, np.array([row if len(row) == size else np.full(size, np.nan) for row in rows]))


def numbers(column: Any, options: Options, words: Mapping[str, str] = _TRUTH) -> np.ndarray:
    """NaN where a cell has no value. ``options`` are those with which the table was read."""
    if column.dtype.kind in "mM":
        refuse_cell(column, column.notna(), "is a time, and no number. Name it as columns['time'].")
    if column.dtype.kind in "biuf":
        return _in_range(column, column.to_numpy(np.float64, na_value=np.nan))
    if holds_vectors(column):
        return _vectors(column, 1)[:, 0]
    # One odd cell leaves a whole column as text, to which pandas has then not applied its options.
    text = text_of(column, _MISSING + "|none").str.lower().replace(words).str.replace("\N{MINUS SIGN}", "-")
    text = text.str.replace(r"\s*[$€£]\s*", "", regex=True).str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    text = text.str.replace(options.get("thousands") or "\0", "", regex=False)
    decimal = options.get("decimal", ".")
    mark = f"[{'.,'.replace(decimal, '')}{_SPACES}]"  # between thousands, and wrong anywhere else
    is_grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d*)?").fillna(False)
    text = text.str.replace(mark, "?", regex=True).mask(is_grouped, text.str.replace(mark, "", regex=True))
    found = needed("pandas").to_numeric(text.str.replace(decimal, ".", regex=False), errors="coerce")
    if (bad := (found.isna() & text.notna()).to_numpy()).any():
        cure = f"If it stands for a missing value, pass na_values={['', str(column[bad].iloc[0])]}, and missing='drop'."
        if bad.mean() > 0.5 or not text[bad].iloc[0].strip("0123456789+-.,?"):
            cure = "Pass decimal= and thousands=, remove units such as %, or list its words in columns['words']."
        refuse_cell(column, bad, f"is no number. {cure}" + " For a row of units, pass skiprows=[1]." * bool(bad[0]))
    return _in_range(column, found.to_numpy(np.float64, na_value=np.nan))


def _in_range(column: Any, found: np.ndarray) -> np.ndarray:
    if (bad := np.abs(found) > np.finfo(np.float32).max).any():
        refuse_cell(column, bad, "is too large. If it stands for a missing value, list it in na_values=.")
    return found


def flags(column: Any, options: Options) -> np.ndarray:
    """An empty cell is false, since logs often mark only the rows in which something ends."""
    values = np.nan_to_num(numbers(column, options, _FLAG_WORDS))
    if (bad := (values != 0) & (values != 1)).any():
        refuse_cell(column, bad, "is neither true nor false. Use 1 and 0.")
    return values == 1


def marks(column: Any, options: Options) -> np.ndarray:
    """A column of any kind as flags, else as numbers, else as text. Only an id continues through empty cells."""
    text = text_of(column)
    for read in (lambda: flags(column, options), lambda: numbers(text.ffill(), {})):
        with contextlib.suppress(UsageError):
            return np.nan_to_num(read())
    return (text.ffill() if OF_EPISODES.search(str(column.name)) else text).fillna("").to_numpy(str)


def words_of(column: Any, stated: Sequence[Any] | None) -> list[str] | None:
    """None if a cell is, or starts like, a number. So "Shutdown" among measurements is an error, and no category."""
    if stated or column.dtype.kind in "biufmM" or holds_vectors(column):
        return [*map(str, stated)] if stated else None
    text = text_of(column).value_counts().index
    if (text.str.match(_LIKE_A_NUMBER) | text.str.lower().isin(_TRUTH)).any():
        return None
    if hasattr(column, "cat"):
        return text_of(column.cat.categories.to_series()).dropna().tolist()
    spellings = {word_key(word): word for word in reversed(text)}  # the commonest of each
    if len(spellings) > _MOST_WORDS:
        raise UsageError(f"{column.name!r} has {len(spellings):,} different words. The limit is {_MOST_WORDS}.")
    return [spellings[key] for key in sorted(spellings)]


def as_read(frame: Any, read: Mapping[Any, np.ndarray], words: Mapping[Any, Any], options: Options) -> Any:
    """The frame as the dataset has it: with numbers, one spelling of each word, and empty cells held."""
    pd, columns = needed("pandas"), dict(frame.items())
    for name, column in columns.items():
        if name in read and name not in words:
            columns[name] = list(read[name]) if holds_vectors(column) else read[name][:, 0]
        elif name in words and column.dtype.kind not in "biuf":
            columns[name] = pd.Series(read[name][:, 0], frame.index).map(dict(enumerate(words[name])))
        elif frame.attrs["sep"] and column.dtype.kind not in "biuf":
            with contextlib.suppress(UsageError):  # it holds other text
                columns[name] = numbers(column, options)
    return pd.DataFrame(columns, frame.index)
