"""Where metrics go: a table in the run's folder, and the terminal."""

import csv
import time
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from ding_like.console import say

Row = dict[str, float]

COLUMNS = ("env_step", "train_iter", "seconds", "train_return", "eval_return", "eval_std", "eval_episodes")
_SECONDS_BETWEEN_LINES = 5.0


class Tracker:
    def log(self, row: Row) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


class Table(Tracker):
    def __init__(self, path: Path, metrics: Sequence[str]) -> None:
        self._file = path.open("a", newline="", encoding="utf-8")
        self._writer = csv.DictWriter(self._file, [*COLUMNS, *metrics])
        if self._file.tell() == 0:
            self._writer.writeheader()

    def log(self, row: Row) -> None:
        self._writer.writerow(
            {name: value if isinstance(value, int) else f"{value:.7g}" for name, value in row.items()}
        )
        self._file.flush()

    def close(self) -> None:
        self._file.close()


class Progress(Tracker):
    """A bar on a terminal; elsewhere a plain line every few seconds. ``verbose`` prints every row."""

    def __init__(self, start: int, end: int, verbose: bool) -> None:
        self._start, self._end, self._verbose = start, end, verbose
        self._began = self._last_line = time.monotonic()
        self._latest: Row = {}
        # No time remaining is shown: most runs stop long before their last step.
        layout = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}, {rate_noinv_fmt}{postfix}]"
        self._bar = tqdm(total=end - start, unit=" steps", unit_scale=True, bar_format=layout, disable=None)

    def advance(self, env_step: int) -> None:
        if not self._bar.disable:
            self._bar.update(min(env_step, self._end) - self._start - self._bar.n)
        elif (now := time.monotonic()) - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            rate = (env_step - self._start) / (now - self._began)
            say(", ".join([f"step {env_step:,}", f"{rate:,.0f} steps/s", *self._returns()]))

    def _returns(self) -> list[str]:
        names = [name for name in ("train_return", "eval_return") if name in self._latest]
        return [f"{name.replace('_', ' ')} {self._latest[name]:.4g}" for name in names]

    def log(self, row: Row) -> None:
        self._latest |= row
        self._bar.set_postfix_str(", ".join(self._returns()), refresh=False)
        if self._verbose:
            say(", ".join(f"{name} {value:.7g}" for name, value in row.items()))

    def close(self) -> None:
        self._bar.close()
