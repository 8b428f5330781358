"""A run's ``metrics.csv``."""

import csv
import os
import re
from pathlib import Path

from ding_like.learn.trainable import step_of
from ding_like.loggers.base import Logger, Row
from ding_like.utils.errors import UsageError
from ding_like.utils.files import atomic

# The columns of every run. Those of the algorithm's and the callbacks' metrics follow.
COLUMNS = ("env_step", "train_iter", "seconds", "train_return", "eval_return", "eval_std", "eval_episodes")
_FORMULA = re.compile(r"\s*[=+@-]")  # a spreadsheet would run a cell that starts so, unless an apostrophe comes first

Record = dict[str, str]  # a row as text


def read_table(path: Path) -> list[Row]:
    """The rows, without their empty cells."""
    rows = (_numbers(path, record) for record in _records(path))
    return [row for row in rows if row]


class CSVLogger(Logger):
    """Appends rows to ``metrics.csv``, and adds a column whenever a row has a new metric.

    It keeps the file's rows up to ``step`` and, if given, only that many ``rows``. Later ones are of training that a
    crash has undone.
    """

    def __init__(self, path: Path, step: int, rows: int | None) -> None:
        self._path = path
        self.seconds = 0.0  # that the run had taken at its last row
        kept = []
        for record in _records(path)[:rows]:
            row = _numbers(path, record)
            if "train_iter" in row and step_of(row) <= step:
                kept.append(record)
                self.seconds = row.get("seconds", 0.0)
        self._rows = len(kept)
        self._rewrite(kept, list(kept[0] if kept else COLUMNS))

    def _rewrite(self, records: list[Record], columns: list[str]) -> None:
        with atomic(self._path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(records)
        self._columns = columns
        self._file = self._path.open("a", newline="", encoding="utf-8")
        self._writer = csv.DictWriter(self._file, columns)

    def log(self, row: Row) -> None:
        row = {f"'{name}" if _FORMULA.match(name) else name: value for name, value in row.items()}
        if new := [name for name in row if name not in self._columns]:
            self._file.close()
            self._rewrite(_records(self._path), [*self._columns, *new])
        cells = {name: value if isinstance(value, int) else f"{value:.7g}" for name, value in row.items()}
        self._writer.writerow(cells)
        self._file.flush()
        self._rows += 1

    def sync(self) -> int:
        """Make all rows safe on disk, and give their number."""
        os.fsync(self._file)
        return self._rows

    def close(self) -> None:
        self._file.close()


def _records(path: Path) -> list[Record]:
    """The rows as text, without a last one that a crash has torn."""
    if not path.is_file():
        return []
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        reader = csv.DictReader(file)
        if reader.fieldnames and not set(COLUMNS) <= set(reader.fieldnames):
            raise UsageError(f"{path} is not the comma-separated table that training wrote. Restore or delete it.")
        return [record for record in reader if None not in record.values()]


def _numbers(path: Path, record: Record) -> Row:
    try:
        return {name: float(cell) for name, cell in record.items() if cell}
    except (TypeError, ValueError) as error:
        raise UsageError(f"{path} has a cell that training did not write ({error}). Correct or delete it.") from None
