"""Logging to TensorBoard."""

from pathlib import Path
from typing import TYPE_CHECKING

from ding_like.loggers.base import Logger, Row

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


def summary_writer(folder: Path, step: int = 0) -> "SummaryWriter":
    """A writer that hides what an earlier attempt logged after ``step``."""
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(folder.resolve()), purge_step=step + 1, flush_secs=10)


class TensorBoardLogger(Logger):
    """Logs each metric to TensorBoard, against the column ``axis``, from ``step`` on."""

    def __init__(self, folder: Path, step: int, axis: str) -> None:
        self._writer = summary_writer(folder, step)
        self._axis = axis

    def log(self, row: Row) -> None:
        for name, value in row.items():
            if name not in ("env_step", self._axis):
                self._writer.add_scalar(name, value, row[self._axis])

    def close(self) -> None:
        self._writer.close()
