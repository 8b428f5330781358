"""The library's logger, ``logging.getLogger('ding_like')``. Progress is INFO, and notices are WARNING."""

import functools
import logging
import sys
import threading
from collections.abc import Iterator

from tqdm.auto import tqdm

log = logging.getLogger("ding_like")


class ProgressBar(tqdm):
    """tqdm with a lock for threads alone. Its own is a semaphore, which on most systems starts a tracking process."""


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


@functools.cache
def warn_once(message: str) -> None:
    """Log a warning, at most once per process for each distinct message."""
    log.warning(message)
