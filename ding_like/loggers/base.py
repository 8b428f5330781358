"""The interface of loggers, and a wrapper that keeps a failing logger from ending a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ding_like.utils.log import log

Row = dict[str, float]  # of metrics


class Logger:
    """A destination for rows of metrics."""

    def log(self, row: Row) -> None:
        raise NotImplementedError

    def advance(self, step: int) -> None:
        """Is told the run's step after every cycle."""

    def close(self) -> None:
        raise NotImplementedError


LoggerT = TypeVar("LoggerT", bound=Logger)


class SafeLogger(Logger, Generic[LoggerT]):
    """Wraps a logger that depends on another program. Its first failure gives a warning, and switches it off."""

    def __init__(self, name: str, start: Callable[[], LoggerT]) -> None:
        self._name = name
        self._failed = False
        self.inner: LoggerT | None = None
        with self.catching():
            self.inner = start()

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failed:
                log.warning(f"{self._name} failed, and gets no more of this run ({type(error).__name__}: {error}).")
            self._failed = True

    def log(self, row: Row) -> None:
        if self.inner and not self._failed:
            with self.catching():
                self.inner.log(row)

    def close(self) -> None:
        if self.inner:
            with self.catching():
                self.inner.close()
