"""The library's logger, ``logging.getLogger('ding_like')``. Progress is INFO, and notices are WARNING."""

import functools
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from tqdm.auto import tqdm

log = logging.getLogger("ding_like")


class ProgressBar(tqdm):
    """tqdm with a lock for threads alone. Its own is a semaphore, which on most systems starts a tracking process."""

    _hidden = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"disable": True} if self._hidden else options)

    @classmethod
    def hide_all(cls) -> None:
        """For a fork, which cannot draw in its parent's notebook, and whose lock a thread of the parent may hold."""
        cls._hidden = True
        cls.set_lock(threading.RLock())


ProgressBar.set_lock(threading.RLock())


class _DefaultHandler(logging.Handler):
    """Logging handler that prints to stderr, unless the program's own handlers already print to the terminal."""

    def emit(self, record: logging.LogRecord) -> None:
        terminal = (sys.stderr, sys.stdout)
        for handler in _handlers(log):
            if getattr(handler, "stream", None) in terminal and handler.level <= record.levelno:
                return
        ProgressBar.write(self.format(record), file=sys.stderr)  # unlike print, this keeps a progress bar intact


def _handlers(logger: logging.Logger) -> Iterator[logging.Handler]:
    """Every handler that a record of ``logger`` reaches."""
    yield from logger.handlers
    if logger.propagate and logger.parent:
        yield from _handlers(logger.parent)


_handler = _DefaultHandler()
_handler.setFormatter(logging.Formatter("[ding_like] %(message)s"))
log.addHandler(_handler)
if log.level == logging.NOTSET:  # the program may have set a level before it imported us
    log.setLevel(logging.INFO)


def log_only_to(stream: TextIO) -> Callable[[], None]:
    """Send all progress and notices to ``stream``, and to none of the program's handlers. The result undoes that."""
    before = log.handlers, log.propagate, log.level

    def undo() -> None:
        log.handlers, log.propagate, level = before
        log.setLevel(level)

    handler = logging.StreamHandler(stream)
    handler.setFormatter(_handler.formatter)
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    return undo


@functools.cache
def warn_once(message: str) -> None:
    """Log a warning, at most once per process for each distinct message."""
    log.warning(message)
