"""Reads a table with pandas, and finds the columns that the user has named."""

import warnings
from pathlib import Path
from typing import Any

from ding_like.data.datasets.tables.request import (
    PARQUET_SUFFIXES,
    SPREADSHEET_SUFFIXES,
    Table,
    has_suffix,
    is_data_frame,
)
from ding_like.envs.spaces.column_names import matching
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra
from ding_like.utils.files import user_path

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 30
_OPTIONS_OF_CELLS = ("decimal", "thousands", "dayfirst", "date_format")  # which serve any table whose cells are text
_TEXT_DEFAULTS: dict[str, Any] = {
    "index_col": False,  # or rows with a further field would shift every column
    "skip_blank_lines": False,  # so that messages can count lines
    "skipinitialspace": True,
    "keep_default_na": False,  # "None" may be an action
    "na_values": [""],
    "low_memory": False,  # or a column's type would depend on the chunk
}


def import_pandas() -> Any:
    return require_extra("pandas", "tables", "Reading a table")


def read_frame(table: Table) -> Any:
    """The table without its empty rows, with the named columns spelled as the user has them.

    Its index says where each row is, for messages, and the index's name is 'line' or 'row'.
    """
    pd = import_pandas()
    options = {key: value for key, value in table.options.items() if key != "missing"}
    not_of_cells = {key: value for key, value in options.items() if key not in _OPTIONS_OF_CELLS}
    first_line = None
    if is_data_frame(table.source):
        if not_of_cells:
            raise UsageError(f"{next(iter(not_of_cells))!r} is for reading a file, but this DataFrame is read already.")
        frame = table.source
    else:
        path = user_path(table.source)
        if not path.exists():
            raise FileNotFoundError(f"There is no table at {path}.")
        if has_suffix(path, SPREADSHEET_SUFFIXES):
            raise UsageError(f"Save {path} as CSV, or pass the DataFrame that pandas.read_excel gives.")
        if has_suffix(path, PARQUET_SUFFIXES):
            require_extra("pyarrow", "tables", "Reading Parquet")
            frame = _read(pd.read_parquet, path, not_of_cells)
        else:
            frame, first_line = _read_text(path, table.all_names, options)

    in_index = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(in_index) if in_index else frame
    start = first_line or 0
    frame = frame.set_axis(pd.RangeIndex(start, start + len(frame), name="line" if first_line else "row"))
    frame = frame.rename(columns={find_column(name, list(frame.columns)): name for name in table.all_names})
    frame = frame.dropna(how="all")
    if not len(frame):
        raise UsageError("The table has no rows.")
    return frame


def find_column(name: Any, header: list[Any]) -> Any:
    found = matching(name, header)
    if not found:
        raise UsageError(f"The table has no column {name!r}. It has {', '.join(map(repr, header[:50]))}.")
    if len(found) > 1:
        raise UsageError(f"The table has {len(found)} columns {name!r}. Rename one, or name them all with names=.")
    return found[0]


def _read(reader: Any, path: Path, options: dict[str, Any]) -> Any:
    parser_warning = import_pandas().errors.ParserWarning
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Length of header", parser_warning)  # pandas would drop the further fields
        try:
            return reader(path, **options)
        except UnicodeError as error:
            raise UsageError(
                f"{path} is not in the expected encoding ({error}). Pass its own, such as encoding='cp1252' "
                "for Excel's CSV, or encoding='utf-16'."
            ) from None
        except (ValueError, TypeError, LookupError, parser_warning) as error:
            fields = " If its numbers have decimal commas, save it with semicolons." * _is_about_fields(error)
            raise UsageError(f"pandas cannot read {path}: {str(error).strip()}{fields}") from error


def _is_about_fields(error: Exception) -> bool:
    return "fields in line" in str(error) or "Length of header" in str(error)


def _read_text(path: Path, names: list[Any], given: dict[str, Any]) -> tuple[Any, int | None]:
    """The frame, and the line of its first row if the options leave that plain."""
    pd = import_pandas()
    options = _TEXT_DEFAULTS | given
    if options.get("engine") == "pyarrow":  # which is only quicker, and takes few of those defaults
        options["engine"] = "c"
    if options.get("skipfooter") or len(options.get("sep", ",") or "..") > 1:
        options["engine"] = "python"
    if options.get("engine", "c") != "c":
        del options["low_memory"]  # which only the C parser takes
    has_header = not given.keys() & {"header", "names"}
    if not given.keys() & {"sep", "delimiter"}:
        options["sep"] = ","
    if has_header:
        options |= _find_header(path, names, options, given)
    frame = _read(pd.read_csv, path, options)
    if has_header and "usecols" not in given:
        frame.columns = _header(path, options)[: frame.shape[1]]  # as written, where pandas numbers equal names
    skipped = options.get("skiprows") or 0
    is_plain = has_header and isinstance(skipped, int) and not given.keys() & {"comment", "skip_blank_lines"}
    return frame, skipped + 2 if is_plain else None


def _header(path: Path, options: dict[str, Any]) -> list[str]:
    pd = import_pandas()

    def first_row(path: Path, **options: Any) -> list[str]:
        try:
            return pd.read_csv(path, **options).iloc[0].fillna("").tolist()
        except (pd.errors.EmptyDataError, pd.errors.ParserError, IndexError):
            return []

    of_cells = ("usecols", "parse_dates", "converters", "skipfooter", "index_col")
    kept = {key: value for key, value in options.items() if key not in of_cells}
    return _read(first_row, path, kept | {"header": None, "nrows": 1, "dtype": str})


def _find_header(path: Path, names: list[Any], options: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The separator with which the header has the most of ``names``, and how many empty lines come before it."""
    separators = [{}] if given.keys() & {"sep", "delimiter"} else [{"sep": each} for each in _SEPARATORS]
    has_title = False
    for lines in [{}] if "skiprows" in given else ({"skiprows": n} for n in range(_MOST_TITLE_LINES)):
        headers = [_header(path, options | lines | separator) for separator in separators]
        found = [sum(bool(matching(name, header)) for name in names) for header in headers]
        if max(found) and not has_title:
            return lines | separators[found.index(max(found))]
        if max(found) == len(names):
            raise UsageError(
                f"The header of {path} seems to be in line {lines['skiprows'] + 1}, below a title. "
                f"If so, pass skiprows={lines['skiprows']}."
            )
        has_title = has_title or all(map(any, headers))
    first = max((_header(path, options | separator) for separator in separators), key=len)
    raise UsageError(
        f"The header of {path} has none of the columns {names}. It has {first[:50]}. "
        "If that is no header, pass skiprows=, sep= or names=."
    )
