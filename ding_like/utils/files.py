"""File helpers: atomic writes, backups of earlier files, file locks and format version checks."""

import json
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from numbers import Integral
from pathlib import Path

from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.log import log

PathLike = str | os.PathLike[str]

_PAUSES = (0.01, 0.03, 0.1, 0.3, *[0.5] * 9)  # seconds between attempts to rename a file


def user_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def as_name(text: str) -> str:
    """Sanitise ``text`` into a file name that is valid on every operating system."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.+$', "_", text)


def check_version(name: PathLike, version: object, known: int) -> None:
    if not isinstance(version, Integral):
        raise UsageError(f"{name} is damaged: its format version is {version!r}.")
    if int(version) > known:
        raise UsageError(f"{name} has format version {version}; this ding_like reads {known}. Upgrade it.")


def not_saved(path: Path, cause: OSError) -> OSError:
    """The error to raise for a failed write. It names ``path`` rather than the scratch file."""
    return OSError(cause.errno, f"{cause.strerror}, so this was not saved", str(path))


def aside(path: Path, suffix: str = "") -> Path:
    """An unused, time-stamped name beside ``path`` that still ends in ``suffix``."""
    stem = f"{path.name.removesuffix(suffix)}_{time.strftime('%y%m%d_%H%M%S')}"
    names = (path.with_name(f"{stem}{f'-{n}' if n else ''}{suffix}") for n in count())
    return next(name for name in names if not name.exists())


@contextmanager
def atomic(path: Path, *, keep_earlier: bool = False, durable: bool = True) -> Iterator[Path]:
    """Atomic write: yield a scratch path that is renamed to ``path`` only if the block succeeds.

    ``keep_earlier`` moves an existing file aside. ``durable`` syncs to disk first, so the file survives a power cut.
    """
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the path of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file)
        if keep_earlier and path.exists():
            backup = aside(path, path.suffix)
            _replace(path, backup, path)
            log.warning(f"Moved the earlier {path} to {backup}.")
        _replace(scratch, path, path)
    finally:
        scratch.unlink(missing_ok=True)


def _replace(source: Path, destination: Path, in_use: Path) -> None:
    """Rename a file. Windows refuses while a reader or a virus scanner has ``in_use`` open, which is seldom long."""
    for pause in (*_PAUSES, None):
        try:
            source.replace(destination)
            return
        except PermissionError as error:
            if pause is None:
                reason = f"{error.strerror}, perhaps because another program has the file open"
                raise PermissionError(error.errno, reason, str(in_use)) from None
            time.sleep(pause)


def write_json(path: Path, content: object, *, keep_earlier: bool = False) -> None:
    text = json.dumps(content, indent=2) + "\n"
    if not (path.is_file() and path.read_bytes() == text.encode()):
        with atomic(path, keep_earlier=keep_earlier) as scratch:
            scratch.write_bytes(text.encode())


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold a file lock, or raise ``RunError(refusal)`` if it is taken. The system frees it if the process dies."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise RunError(refusal) from None
    with lock:
        yield
