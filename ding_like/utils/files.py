"""File helpers: atomic writes, backups of earlier files, file locks and format version checks."""

import glob
import json
import os
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import Any

from ding_like.utils.errors import DamagedFile, RunError, UsageError
from ding_like.utils.log import log

PathLike = str | os.PathLike[str]

_PAUSES = (0.01, 0.03, 0.1, 0.3, *[0.5] * 9)  # seconds between attempts to rename a file


def user_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def working_directory() -> Path:
    """The absolute working directory, or ``.`` if that has been deleted."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path()


def fixed_path(path: PathLike, start: Path | None = None) -> Path:
    """A user's path made absolute, so that it stays the same file when an env changes the working directory.

    A relative path counts from ``start``, by default the working directory.
    """
    return (start or working_directory()) / user_path(path)


def leads_outside(path: PathLike) -> bool:
    """Whether a path may be anything but a place below the working directory. No file may have us write there."""
    try:
        place = fixed_path(path)
    except RuntimeError:  # the home of an unknown user
        return True
    return ".." in user_path(path).parts or working_directory() not in place.parents


def as_given(fixed: Path, given: PathLike) -> Path:
    """For a message or a return value: the path as the user gave it if that still means ``fixed``, else ``fixed``."""
    return user_path(given) if fixed_path(given) == fixed else fixed


def as_name(text: str) -> str:
    """Sanitise ``text`` into a file name that is valid on every operating system."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.+$', "_", text)


def check_version(name: PathLike, version: object, known: int) -> None:
    if not isinstance(version, Integral):
        raise DamagedFile(f"{name} is damaged: its format version is {version!r}.")
    if int(version) > known:
        raise UsageError(f"{name} has format version {version}; this ding_like reads {known}. Upgrade it.")


def read_record(path: Path, known_version: int, *keys: str) -> list[Any]:
    """The values of ``keys`` in a JSON file of ours, whose format is no newer than ``known_version``."""
    try:
        record = json.loads(path.read_bytes())
        version = record["format_version"]
        values = [record[key] for key in keys] if version <= known_version else []
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is damaged, or was not written by ding_like ({error!r}).") from None
    check_version(path, version, known_version)
    return values


def not_saved(path: Path, cause: OSError) -> OSError:
    """The error to raise for a failed write. It names ``path`` rather than the scratch file."""
    return OSError(cause.errno, f"{cause.strerror}, so this was not saved", str(path))


def aside(path: Path, suffix: str = "") -> Path:
    """An unused, time-stamped name beside ``path`` that still ends in ``suffix``."""
    stem = f"{path.name.removesuffix(suffix)}_{time.strftime('%y%m%d_%H%M%S')}"
    names = (path.with_name(f"{stem}{f'-{n}' if n else ''}{suffix}") for n in count())
    return next(name for name in names if not name.exists())


def move_into(destination: Path, paths: Iterable[Path], keep: Collection[Path] = ()) -> bool:
    """Move ``paths`` into a new folder, and say whether there were any. The files and folders in ``keep`` stay."""
    destination.mkdir()
    kept = [path.resolve() for path in keep]
    for path in filter(Path.exists, paths):
        real = path.resolve()
        if not any(each.is_relative_to(real) for each in kept):
            path.rename(destination / path.name)
        elif real not in kept and not path.is_symlink():  # a folder that holds a kept file among others
            move_into(destination / path.name, list(path.iterdir()), keep)
    if any(destination.iterdir()):
        return True
    destination.rmdir()
    return False


def places_aside(path: Path) -> list[Path]:
    """Where files that were once at ``path`` lie now, if they or a folder above them were moved ``aside``."""
    found = []
    for moved in (path, *path.parents[:-1]):
        for suffix in {"", moved.suffix}:
            pattern = f"{glob.escape(moved.name.removesuffix(suffix))}_{'[0-9]' * 6}_*{glob.escape(suffix)}"
            found += [each / path.relative_to(moved) for each in moved.parent.glob(pattern)]
    return sorted(set(filter(Path.exists, found)), reverse=True)


def _scratch_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}"  # the name itself may be too long to add to


def remove_scratch(path: Path) -> None:
    """Delete what a killed ``atomic`` write of ``path`` has left. No other process may be writing that path."""
    for scratch in path.parent.glob(f"{_scratch_prefix(path)}*.part"):
        scratch.unlink()


@contextmanager
def atomic(path: Path, *, keep_earlier: bool = False, durable: bool = True) -> Iterator[Path]:
    """Atomic write: yield a scratch path that is renamed to ``path`` only if the block succeeds.

    ``keep_earlier`` moves an existing file aside. ``durable`` syncs to disk first, so the file survives a power cut.
    """
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the path of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{_scratch_prefix(path)}{uuid.uuid4().hex}.part")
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


def remove_surplus(path: Path) -> None:
    """Delete a file that is no longer needed. One that Windows keeps for a reader is left for the next time."""
    with suppress(PermissionError):
        path.unlink()


def link_or_copy(source: Path, destination: Path) -> None:
    """Atomically give a file a second name, or a copy where the file system has no hard links."""
    with atomic(destination, durable=False) as scratch:
        try:
            os.link(source, scratch)
        except OSError:
            shutil.copyfile(source, scratch)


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
