"""Keeps the caller's copy of a run's folder up to date, when the run is on another machine."""

from collections.abc import Callable
from pathlib import Path

from ding_like.checkpoint.run_folder import RunFolder
from ding_like.utils.files import atomic

LOG = "train.log"

Files = dict[str, bytes | None]  # file contents by relative path; None for a deleted file


def _mirrored_files(folder: RunFolder) -> list[Path]:
    """The files to copy, in an order that lets a run resume even if the copy is interrupted."""
    before = (folder.identity, folder.cfg, folder.metrics, *sorted(folder.replay.glob("*.pth")))
    after = (folder.best, folder.final, folder.curve, folder.path / LOG, *folder.tensorboard.glob("*"))
    return [path for path in (*before, folder.snapshot, *after) if path.is_file()]


def _relative_name(folder: RunFolder, path: Path) -> str:
    return path.relative_to(folder.path).as_posix()


def read_files(folder: RunFolder) -> Files:
    return {_relative_name(folder, path): path.read_bytes() for path in _mirrored_files(folder)}


def write_files(folder: RunFolder, files: Files) -> None:
    for name, content in files.items():
        if content is None:
            (folder.path / name).unlink(missing_ok=True)
        else:
            with atomic(folder.path / name) as scratch:
                scratch.write_bytes(content)


class Sender:
    """A sender of a run folder's changed files, one at a time. Call it only between two writes of the run."""

    def __init__(self, folder: RunFolder, send: Callable[[Files], None]) -> None:
        self._folder = folder
        self._send = send
        self._sent = {path: _file_version(path) for path in _mirrored_files(folder)}

    def send_new_snapshot(self) -> None:
        snapshot = self._folder.snapshot
        if snapshot.is_file() and self._sent.get(snapshot) != _file_version(snapshot):
            self.send_all()

    def send_all(self) -> None:
        current = {path: _file_version(path) for path in _mirrored_files(self._folder)}
        for path, version in current.items():
            if self._sent.get(path) != version:
                self._send({_relative_name(self._folder, path): path.read_bytes()})
        deleted = [_relative_name(self._folder, path) for path in self._sent if path not in current]
        self._send(dict.fromkeys(deleted))
        self._sent = current


def _file_version(path: Path) -> tuple[int, int, int]:
    stat = path.stat()
    return stat.st_ino, stat.st_mtime_ns, stat.st_size
