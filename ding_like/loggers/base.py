"""Who is told of metrics, beside the run's table: the terminal, and other programs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ding_like.loggers.csv import Row
from ding_like.utils.log import log

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_SECONDS_BETWEEN_LINES = 5.0


class Logger:
    def log(self, row: Row) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


class SafeLogger(Logger):
    """Another program's tracker. Its first failure costs a warning, and is the end of it."""

    def __init__(self, name: str, start: Callable[[], Logger]) -> None:
        self._name, self._failed = name, False
        self.inner: Any = None
        with self.forgiving():
            self.inner = start()

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failed:
                log.warning(
                    f"Warning: {self._name} failed, and gets no more of this run ({type(error).__name__}: {error})."
                )
            self._failed = True

    def log(self, row: Row) -> None:
        if not self._failed:
            with self.forgiving():
                self.inner.log(row)

    def close(self) -> None:
        if self.inner:
            with self.forgiving():
                self.inner.close()


def summary_writer(folder: Path, step: int = 0) -> "SummaryWriter":
    """Hides what an earlier attempt logged after ``step``."""
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(folder.resolve()), purge_step=step + 1, flush_secs=10)


class TensorBoardLogger(Logger):
    def __init__(self, folder: Path, step: int, axis: str) -> None:
        self._writer, self._axis = summary_writer(folder, step), axis

    def log(self, row: Row) -> None:
        for name, value in row.items():
            if name not in ("env_step", self._axis):
                self._writer.add_scalar(name, value, row[self._axis])

    def close(self) -> None:
        self._writer.close()


class ProgressLogger(Logger):
    """A bar on a terminal; elsewhere a plain line every few seconds. ``verbose`` prints every row."""

    def __init__(self, start: int, end: int, verbose: bool, shown: bool = True) -> None:
        self._start, self._end, self._verbose = start, max(start, end), verbose
        self._began = self._last_line = time.monotonic()
        self._latest: Row = {}
        self._shown, hidden = shown, None if shown else True
        # No time remaining is shown: most runs stop long before their last step.
        layout = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}, {rate_noinv_fmt}{postfix}]"
        self._bar = tqdm(total=self._end - start, unit=" steps", unit_scale=True, bar_format=layout, disable=hidden)

    def advance(self, step: int) -> None:
        if not self._bar.disable:
            self._bar.update(min(step, self._end) - self._start - self._bar.n)
        elif self._shown and (now := time.monotonic()) - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            rate = (step - self._start) / (now - self._began)
            log.info(", ".join([f"step {step:,}", f"{rate:,.0f} steps/s", *self._returns()]))

    def _returns(self) -> list[str]:
        names = [name for name in ("train_return", "eval_return") if name in self._latest]
        return [f"{name.replace('_', ' ')} {self._latest[name]:.4g}" for name in names]

    def log(self, row: Row) -> None:
        self._latest |= row
        self._bar.set_postfix_str(", ".join(self._returns()), refresh=False)
        if self._verbose:
            log.info(", ".join(f"{name} {value:.7g}" for name, value in row.items()))

    def close(self) -> None:
        self._bar.close()
