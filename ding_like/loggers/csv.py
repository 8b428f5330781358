"""A run's table of metrics."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

from ding_like.learn.trainable import step_of
from ding_like.utils.errors import UsageError
from ding_like.utils.files import atomic

Row = dict[str, float]

COLUMNS = ("env_step", "train_iter", "seconds", "train_return", "eval_return", "eval_std", "eval_episodes")


def _records(path: Path) -> list[dict[str, str]]:
    """Without a last row that a crash has torn."""
    if not path.is_file():
        return []
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        reader = csv.DictReader(file)
        if reader.fieldnames and not set(COLUMNS) <= set(reader.fieldnames):
            raise UsageError(f"{path} is not the comma-separated table that training wrote. Restore or delete it.")
        return [record for record in reader if None not in record.values()]


def _numbers(path: Path, record: dict[str, str]) -> Row:
    try:
        return {name: float(cell) for name, cell in record.items() if cell}
    except (TypeError, ValueError) as error:
        raise UsageError(f"{path} has a cell that training did not write ({error}). Correct or delete it.") from None


def read_table(path: Path) -> list[Row]:
    """Without the empty cells."""
    return [row for record in _records(path) if (row := _numbers(path, record))]


class CSVLogger:
    """Goes on from ``step`` and, if given, from that many ``rows``. Later ones tell of training that was lost."""

    def __init__(self, path: Path, metrics: Sequence[str], step: int, rows: int | None) -> None:
        earlier = [(record, _numbers(path, record)) for record in _records(path)[:rows]]
        earlier = [(record, row) for record, row in earlier if "train_iter" in row and step_of(row) <= step]
        columns = list(dict.fromkeys([*(earlier[0][0] if earlier else ()), *COLUMNS, *metrics]))
        self.seconds, self._rows = earlier[-1][1].get("seconds", 0.0) if earlier else 0.0, len(earlier)
        with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(record for record, _ in earlier)
        self._file = path.open("a", newline="", encoding="utf-8")
        self._writer = csv.DictWriter(self._file, columns)

    def log(self, row: Row) -> None:
        self._writer.writerow(
            {name: value if isinstance(value, int) else f"{value:.7g}" for name, value in row.items()}
        )
        self._file.flush()
        self._rows += 1

    def sync(self) -> int:
        """How many rows there are, all of them safe on disk."""
        os.fsync(self._file)
        return self._rows

    def close(self) -> None:
        self._file.close()
