"""Keeps the caller's copy of a run's folder up to date, when the run is on another machine."""

from collections.abc import Callable
from pathlib import Path

from ding_like.checkpoint.run_folder import RunFolder
from ding_like.utils.files import atomic

LOG = "train.log"

Files = dict[str, bytes | None]  # by their paths in the folder; None for one that is gone


def _kept(folder: RunFolder) -> list[Path]:
    """In an order in which a copy that breaks off can still resume."""
    before = (folder.identity, folder.cfg, folder.metrics, *sorted(folder.replay.glob("*.pth")))
    after = (folder.best, folder.final, folder.curve, folder.path / LOG, *folder.tensorboard.glob("*"))
    return [path for path in (*before, folder.snapshot, *after) if path.is_file()]


def _name(folder: RunFolder, path: Path) -> str:
    return path.relative_to(folder.path).as_posix()


def read_files(folder: RunFolder) -> Files:
    return {_name(folder, path): path.read_bytes() for path in _kept(folder)}


def write_files(folder: RunFolder, files: Files) -> None:
    for name, content in files.items():
        if content is None:
            (folder.path / name).unlink(missing_ok=True)
        else:
            with atomic(folder.path / name) as scratch:
                scratch.write_bytes(content)


class Sender:
    """To be called only between two writes of the run. It sends what has changed, a file at a time."""

    def __init__(self, folder: RunFolder, send: Callable[[Files], None]) -> None:
        self._folder, self._send = folder, send
        self._sent = {path: _stamp(path) for path in _kept(folder)}

    def send_new_snapshot(self) -> None:
        if (snapshot := self._folder.snapshot).is_file() and self._sent.get(snapshot) != _stamp(snapshot):
            self.send_all()

    def send_all(self) -> None:
        now = {path: _stamp(path) for path in _kept(self._folder)}
        for path, stamp in now.items():
            if self._sent.get(path) != stamp:
                self._send({_name(self._folder, path): path.read_bytes()})
        self._send(dict.fromkeys(_name(self._folder, path) for path in self._sent if path not in now))
        self._sent = now


def _stamp(path: Path) -> tuple[int, int, int]:
    facts = path.stat()
    return facts.st_ino, facts.st_mtime_ns, facts.st_size
