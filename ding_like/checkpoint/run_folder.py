"""A run's folder."""

import glob
import json
import uuid
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.checkpoint.migrations import previous_snapshot_path
from ding_like.checkpoint.replay_files import ReplayFiles
from ding_like.config.common import Config
from ding_like.config.resolve import as_tree
from ding_like.config.tree import storable
from ding_like.loggers.base import Row
from ding_like.loggers.csv import read_table
from ding_like.utils.errors import DamagedFile, RunError
from ding_like.utils.files import (
    PathLike,
    as_given,
    aside,
    fixed_path,
    link_or_copy,
    locked,
    move_into,
    read_record,
    remove_scratch,
    remove_surplus,
    write_json,
)
from ding_like.utils.log import log

FORMAT_VERSION = 2
_KEPT_CHECKPOINTS = 3


class RunFolder:
    """The paths in a run's folder, and the rules for taking one over.

    The paths are absolute. A relative ``path`` counts from ``start``, by default the working directory.
    """

    def __init__(self, path: PathLike, start: Path | None = None) -> None:
        self._given = path
        self.path = fixed_path(path, start)
        self.checkpoints = self.path / "ckpt"
        self.best = self.checkpoints / "eval.pth.tar"
        self.final = self.checkpoints / "final.pth.tar"
        self.snapshot = self.checkpoints / "latest.pth.tar"
        self.replay = self.checkpoints / "replay"
        self.tensorboard = self.path / "tensorboard"
        self.identity = self.path / "run.json"
        self.cfg = self.path / "cfg.json"
        self.metrics = self.path / "metrics.csv"
        self.curve = self.path / "learning_curve.png"
        self.videos = self.path / "videos"
        self.demo_data = self.path / "demo_data"
        self.export = self.path / "policy.onnx"

    def __str__(self) -> str:
        return str(self.shown(self.path))

    def shown(self, path: Path) -> Path:
        """A path in the folder, for the user: as relative as the one that they gave, while that is still valid."""
        return as_given(self.path, self._given) / path.relative_to(self.path)

    @property
    def previous_snapshot(self) -> Path:
        return previous_snapshot_path(self.checkpoints / "before_latest.pth.tar")

    @property
    def has_snapshot(self) -> bool:
        return self.snapshot.is_file() or (self.previous_snapshot.is_file() and self.checkpoints.is_dir())

    @property
    def run_id(self) -> str | None:
        return read_record(self.identity, FORMAT_VERSION, "run_id")[0] if self.identity.is_file() else None

    def holding(self, run_id: str | None) -> "RunFolder":
        """This folder, or the one that the run was moved to when another took its place."""
        if run_id is None or self.run_id == run_id:
            return self
        home = self.path.resolve()
        moved = (RunFolder(path) for path in home.parent.glob(f"{glob.escape(home.name)}_[0-9]*"))
        return next((folder for folder in moved if folder.run_id == run_id), self)

    def locked(self) -> AbstractContextManager[None]:
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"exp_name {str(self)!r} is a file. Choose another name.")
        refusal = f"Another agent is training in {self}. Wait until it ends, or choose another exp_name."
        return locked(self.path / ".lock", refusal)

    def claim(
        self, run_id: str | None, step: int, inputs: Collection[Path], *, must_match: bool
    ) -> tuple[str, Checkpoint | None]:
        """The id under which to train, and the run's snapshot if that was taken at ``step``.

        A run goes on in its folder only from where it ended. Anything else starts a new one, and moves the earlier
        run aside, less the new one's ``inputs``.
        """
        latest, damaged = self._newest_whole() if run_id is not None else (None, {})
        if latest and not (latest.is_ours and latest.meta.run_id == run_id):
            latest = None
        snapshot = latest if latest and latest.step == step and latest.snapshot else None
        if must_match and not snapshot:
            raise RunError(f"{self} has changed since its snapshot was read. Call resume() again.")
        if run_id is None or latest is None or latest.step > step:
            self.move_aside(inputs)
            return uuid.uuid4().hex, None
        if self.snapshot in damaged:
            log.warning(f"{damaged[self.snapshot]} It is now {self.set_aside_damaged(self.snapshot)}.")
        return run_id, snapshot

    def prepare(self, config: Config, run_id: str, iteration: int, versions: dict[str, str]) -> None:
        """Describe the run, and clear away what a crash left from after ``iteration``."""
        identity = {"format_version": FORMAT_VERSION, "algorithm": config.algorithm, "run_id": run_id}
        # A run that goes on after an update has been made by several.
        earlier = json.loads(self.identity.read_bytes()).get("versions", []) if self.run_id == run_id else []
        write_json(self.identity, identity | {"versions": earlier if versions in earlier else [*earlier, versions]})
        write_json(self.cfg, storable(as_tree(config)))
        later = [path for number, path in self._periodic_files().items() if number > iteration]
        for path in (*later, *self.checkpoints.rglob(".*.part")):
            path.unlink()
        for path in (self.identity, self.cfg, self.metrics, self.curve):
            remove_scratch(path)

    @property
    def training_files(self) -> list[Path]:
        return [self.checkpoints, self.previous_snapshot, self.identity, self.cfg, self.metrics, self.curve]

    def move_aside(self, inputs: Collection[Path] = (), also: Collection[Path] = ()) -> None:
        """Only what a run writes is moved, and ``also``: the folder may be the user's working directory."""
        training = [*self.training_files, *also]
        if not any(path.exists() for path in training):
            return
        outputs = [self.videos, self.demo_data, self.export, self.tensorboard, self.path / "wandb"]
        # The new run would overwrite these. Where one is its input, it has been read, and is not needed again.
        written = [self.best, self.final, self.snapshot, self.previous_snapshot, *self._periodic_files().values()]
        keep = set(map(Path.resolve, inputs)) - set(map(Path.resolve, written))
        destination = aside(self.path.resolve())
        if move_into(destination, training + outputs, keep):
            log.warning(f"Moved the earlier run in {self} to {destination}.")

    def set_aside_damaged(self, path: Path) -> Path:
        """Take a checkpoint out of use, and give its new path. Parts of it may still be of use to someone."""
        return self.shown(path.rename(aside(path.with_name(f"damaged_{path.name}"), ".pth.tar")))

    def rows(self) -> list[Row]:
        return read_table(self.metrics)

    def periodic(self, iteration: int) -> Path:
        return self.checkpoints / f"iteration_{iteration}.pth.tar"

    def _periodic_files(self) -> dict[int, Path]:
        """Oldest first."""
        numbered = {
            path.name[len("iteration_") : -len(".pth.tar")]: path for path in self.checkpoints.glob("iteration_*")
        }
        return {int(number): numbered[number] for number in sorted(filter(str.isdecimal, numbered), key=int)}

    def prune(self) -> None:
        for path in list(self._periodic_files().values())[:-_KEPT_CHECKPOINTS]:
            remove_surplus(path)

    def _newest_whole(self) -> tuple[Checkpoint | None, dict[Path, DamagedFile]]:
        """The snapshot or else the newest whole checkpoint, and the damaged files that were found on the way."""
        newest = None
        damaged = {}
        paths = (self.snapshot, self.previous_snapshot, self.final, *self._periodic_files().values(), self.best)
        for path in filter(Path.is_file, paths):
            try:
                checkpoint = Checkpoint(self.shown(path))
            except DamagedFile as error:
                damaged[path] = error
                continue
            if path == self.snapshot:
                return checkpoint, {}
            if newest is None or checkpoint.step > newest.step:
                newest = checkpoint
        return newest, damaged

    def latest(self) -> Checkpoint:
        """The snapshot or, if that is missing or damaged, the newest whole checkpoint."""
        _ = self.run_id  # refuses a newer format
        latest, damaged = self._newest_whole()
        if latest is None and damaged:
            raise DamagedFile(f"{next(iter(damaged.values()))} No other checkpoint in {self} is whole.")
        if latest is None:
            raise FileNotFoundError(f"{self} holds no checkpoint. Give a run's folder or a checkpoint file.")
        if damaged:
            faults = " ".join(map(str, damaged.values()))
            log.warning(f"{faults} Falling back to the last whole checkpoint, {latest.name}, of step {latest.step:,}.")
        return latest

    def last_whole_snapshot(self) -> tuple[Checkpoint, str | None]:
        """The newest snapshot that is whole, with its replay files, and why that is not the latest, if it is not."""
        _ = self.run_id  # refuses a newer format
        replay = ReplayFiles(self.replay)
        try:
            latest = Checkpoint(self.shown(self.snapshot))
        except (DamagedFile, FileNotFoundError) as error:
            if previous := self._whole_previous_snapshot():
                return previous, str(error)
            whole = self._newest_whole()[0]
            fix = f" ding_like.load({str(self)!r}) opens step {whole.step:,}, which can train()." if whole else ""
            raise DamagedFile(f"{error} No earlier snapshot is whole, so the call cannot be resumed.{fix}") from error
        if not (damage := replay.damage(latest)):
            return latest, None
        previous = self._whole_previous_snapshot()
        # Going back to before the first rollout would lose the buffer all the same, and the whole weights with it.
        if previous and previous.step:
            return previous, damage
        raise replay.refusal(damage)

    def _whole_previous_snapshot(self) -> Checkpoint | None:
        try:
            previous = Checkpoint(self.shown(self.previous_snapshot))
        except (DamagedFile, FileNotFoundError):
            return None
        return None if ReplayFiles(self.replay).damage(previous) else previous

    def keep_previous_snapshot(self) -> None:
        """Before a new snapshot is written. ``resume`` falls back to this one if that is ever damaged."""
        if self.snapshot.is_file():
            link_or_copy(self.snapshot, self.previous_snapshot)

    def fall_back(self) -> None:
        """Make the previous snapshot the latest. The folder must be locked."""
        if self.snapshot.exists():
            self.set_aside_damaged(self.snapshot)
        self.previous_snapshot.rename(self.snapshot)
