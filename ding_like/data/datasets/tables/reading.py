"""Reads a table as a DataFrame. Of a text file, chardet finds the encoding and CleverCSV the separator."""

import csv
import io
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from ding_like.data.datasets.tables.cells import has_decimal_commas
from ding_like.data.datasets.tables.request import PARQUET, SPREADSHEETS, Table, has_suffix, is_data_frame, needed
from ding_like.envs.spaces.column_names import find_columns, folded, matching
from ding_like.utils.errors import UsageError
from ding_like.utils.files import user_path
from ding_like.utils.log import warn_once

_OF_CELLS = ("missing", "decimal", "thousands", "dayfirst", "date_format")  # options that serve any kind of table
_OF_FIELDS = " For decimal commas, save it with semicolons. For names of rows, pass index_col=0, and else usecols=."
_OF_TEXT = " If text is misread, pass sep=, encoding=, skiprows= or names=."
FILE = "number of the file"  # a further column of a folder's table
_SAMPLE = 100  # the lines that are looked at, at either end
_NUMBER = re.compile(r"[\W_eET]*\d[\W\d_eETZ]*")  # or a time, or a vector
_TOTALS = re.compile(r"\W*(grand )?(totals?|sum)\b", re.IGNORECASE)
_WORD = re.compile(r"(?!(nan?|nat|null|none|inf)$)[^\W\d]+:?", re.IGNORECASE)
_DEFAULTS: dict[str, Any] = {
    "index_col": False,  # or rows with a further field would shift every column
    "skip_blank_lines": False,  # so that messages can count lines
    "skipinitialspace": True,
    "keep_default_na": False,  # "None" may be an action
    "na_values": [""],
}


def read_frame(table: Table) -> tuple[Any, Table]:
    """The rows that are not empty, and the table with its decimal mark. The index says where each row is."""
    sources = [table.source] if is_data_frame(table.source) else _files(user_path(table.source))
    parts = [_read(source, table) for source in sources]
    frame = parts[0]
    if len(parts) > 1:
        frame = needed("pandas").concat([part.assign(**{FILE: n}) for n, part in enumerate(parts)], ignore_index=True)
    if not len(frame):
        raise UsageError("The table has no rows.")
    frame.attrs = {"sep": parts[0].attrs.get("sep")}
    if not table.options.keys() & {"decimal", "thousands"} and has_decimal_commas(frame, table.all_names):
        return read_frame(replace(table, options={**table.options, "decimal": ","}))
    return frame, table


def _files(path: Path) -> list[Path]:
    """Those of a folder come in the order of their names, with 2 before 10."""
    if not path.is_dir():
        return [path]
    path = path / "data" if (path / "meta" / "info.json").exists() else path  # LeRobot's layout
    # Hidden folders hold copies, such as Jupyter's checkpoints.
    files = [file for file in path.rglob("*") if not any(part[0] in "._" for part in file.relative_to(path).parts)]
    files = [file for file in files if file.is_file() and has_suffix(file, (*PARQUET, ".csv", ".tsv"))]
    if len({has_suffix(file, PARQUET) for file in files}) != 1:
        found = "some of each, which may be copies" if files else "none"
        raise UsageError(f"The folder {path} must hold either Parquet files or CSV and TSV files, but has {found}.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _read(source: Any, table: Table) -> Any:
    options = {key: value for key, value in table.options.items() if key not in _OF_CELLS}
    if is_data_frame(source) and options:
        raise UsageError(f"{next(iter(options))!r} is for reading a file, but this DataFrame is read already.")
    frame = source if is_data_frame(source) else _read_file(source, table, options)
    in_index = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(in_index) if in_index else frame
    start = frame.attrs.get("first_line") or 0
    frame = frame.set_axis(range(start, start + len(frame))).rename_axis("line" if start else None)
    return frame.rename(columns=find_columns(table.all_names, frame.columns)).dropna(how="all")


def _read_file(path: Path, table: Table, options: dict[str, Any]) -> Any:
    pd = needed("pandas")
    if has_suffix(path, SPREADSHEETS):
        raise UsageError(f"Save {path} as CSV, or pass the DataFrame that pandas.read_excel gives.")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Length of header", pd.errors.ParserWarning)  # it would drop further fields
        try:
            if not has_suffix(path, PARQUET):
                return _read_text(path, table)
            needed("pyarrow")
            partition = (part.split("=", 1) for part in path.parent.parts if "=" in part)  # as in episode=3/
            frame = pd.read_parquet(path, **options)
            return frame.assign(**{name: value for name, value in partition if name not in frame})
        except (ValueError, TypeError, LookupError, EOFError, csv.Error, pd.errors.ParserWarning) as error:
            cure = _OF_FIELDS if re.search("fields in line|Length of header", str(error)) else _OF_TEXT
            raise UsageError(f"{path} cannot be read. {str(error).strip().rstrip('.')}.{cure}") from error


def _read_text(path: Path, table: Table) -> Any:
    """The frame's ``attrs`` have the separator and the first row's line."""
    ours = ("missing",) if "parse_dates" in table.options else ("missing", "date_format")
    pd, options = needed("pandas"), _DEFAULTS | {key: value for key, value in table.options.items() if key not in ours}
    with pd.io.common.get_handle(path, "rb", compression=options.pop("compression", "infer"), is_text=False) as file:
        data = file.handle.read()
    encoding = options.pop("encoding", None) or needed("chardet").detect(data, max_bytes=len(data) + 1)["encoding"]
    text = data.decode(encoding or "utf-8", options.pop("encoding_errors", "strict"))
    text = text.replace("\0", "").removeprefix("\ufeff").removeprefix("# ")  # NumPy writes its header as a comment
    lines = re.findall(".+\n?|\n", re.sub("\r\n?", "\n", text))
    sep = options["sep"] = options.pop("delimiter", None) or options.get("sep") or _separator(lines, table)
    has_header = isinstance(options.get("skiprows", 0), int) and not options.keys() & {"header", "names"}
    first_line = _place_header(lines, table, options) if has_header and len(sep) == 1 else None
    if len(sep) == 1 and "skipfooter" not in options:
        _trim_end(lines, sep)
    needs_python = options.get("engine") == "python" or options.get("skipfooter") or len(sep) > 1
    # With `low_memory`, a column's type would depend on the chunk.
    options |= {"engine": "python"} if needs_python else {"engine": "c", "low_memory": False}
    frame = pd.read_csv(io.BytesIO(data := "".join(lines).encode()), **options)
    for ids in matching(table.names("episode"), frame.select_dtypes(float)).values():
        if (frame[ids] % 1 > 0).any(axis=None):  # as numbers, the episodes 1.1 and 1.10 would be one
            frame[ids] = pd.read_csv(io.BytesIO(data), **options | {"dtype": dict.fromkeys(ids, str)})[ids]
    frame.attrs = {"sep": sep, "first_line": first_line}
    return frame


def _separator(lines: list[str], table: Table) -> str:
    name = folded(table.names("action")[0])  # the prose of a title, above the first mention, would mislead
    start = next((number for number, line in enumerate(lines[:_SAMPLE]) if name in folded(line)), 0)
    dialect = needed("clevercsv").Sniffer().sniff("".join(lines[start : start + _SAMPLE])[:50_000], ",;\t| ")
    return (dialect and dialect.delimiter) or ","


def _place_header(lines: list[str], table: Table, options: dict[str, Any]) -> int:
    """The header is the row with the user's names. Has ``options`` skip a title and units, and gives the next line."""
    names, start = table.all_names, options.get("skiprows", 0)
    rows = list(csv.reader(lines[: start + _SAMPLE], delimiter=options["sep"], skipinitialspace=True))
    found = (n for most in (all, any) for n in range(start, len(rows)) if most(matching(names, rows[n]).values()))
    if (top := next(found, None)) is None:
        raise UsageError(f"Its first {_SAMPLE} lines have none of the columns {names}. It begins {rows[:2]!s:.500}.")
    find_columns(names, rows[top])  # here, since pandas will number equal names
    # Up to two rows of units have no number, and text above the numbers.
    first = next((n for n in range(len(rows))[top + 1 : top + 4] if any(map(_NUMBER.fullmatch, rows[n]))), top)
    pairs = {n: zip(rows[n], rows[first], strict=False) for n in range(top + 1, first)}
    last = max((n for n in pairs if any(cell and _NUMBER.fullmatch(below) for cell, below in pairs[n])), default=top)
    options["skiprows"] = [*range(top), *range(top + 1, last + 1)]
    surplus = len(rows[first]) - len(rows[top])
    if surplus == 1 and rows[first][-1] and re.match(r'"[^"]*"(?!.*"$)|"\d+"', lines[first]):
        options["index_col"] = 0  # R quotes its names of rows, and gives them no header
    elif surplus < 0 and options["sep"] == " ":
        raise UsageError("Spaces part its columns, and its header has more words than a row.")
    return last + 2


def _trim_end(lines: list[str], sep: str) -> None:
    """Remove a last line of totals, or what is cut off. Editors too leave a last line open, so its form decides."""
    total = len(lines)
    while lines and not lines[-1].strip():
        lines.pop()
    *above, last = list(csv.reader(lines[-_SAMPLE:], delimiter=sep, skipinitialspace=True)) or [[]]
    if len(above) < 2:
        return
    *forms, form = (re.sub(r"\d", "9", row[len(last) - 1]) for row in (*above, last) if len(row) >= len(last))
    is_open, is_new = not lines[-1].endswith("\n"), form not in forms
    if (len(last) < len(above[-1]) and (is_open or is_new)) or _TOTALS.match(lines[-1]):
        warn_once(f"The table's last line is no whole row of the log, and is left out: {lines.pop()[:100]!r}.")
    elif _WORD.fullmatch(last[0]) and all(row and _NUMBER.fullmatch(row[0]) for row in above[1:][-10:]):
        cure = f"Pass skipfooter={total - len(lines) + 1} if each file has a summary, or else 0."  # empty lines count
        raise UsageError(f"Its last line begins {last[0]!r}. {cure}")
    elif is_open and is_new and form and any(other.startswith(form) for other in forms):
        warn_once(f"The table ends in {last[-1]!r}, which may be cut off. If it is whole, end that line.")
        lines[-1] = lines[-1].rpartition(sep)[0] + sep
