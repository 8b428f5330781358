"""A run's folder."""

import glob
import json
import uuid
from contextlib import AbstractContextManager
from pathlib import Path

from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.config.common import Config
from ding_like.config.resolve import as_tree
from ding_like.config.tree import storable
from ding_like.loggers.base import Row
from ding_like.loggers.csv import read_table
from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.files import PathLike, aside, check_version, locked, user_path, write_json
from ding_like.utils.log import log

FORMAT_VERSION = 1
_KEPT_CHECKPOINTS = 3


class RunFolder:
    """The paths in a run's folder, and the rules for taking one over."""

    def __init__(self, path: PathLike) -> None:
        self.path = user_path(path)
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

    @property
    def run_id(self) -> str | None:
        if not self.identity.is_file():
            return None
        try:
            identity = json.loads(self.identity.read_bytes())
            version = identity["format_version"]
            run_id = identity["run_id"]
        except (ValueError, LookupError, TypeError) as error:
            raise UsageError(f"{self.identity} is damaged, or was not written by ding_like ({error!r}).") from None
        check_version(self.identity, version, FORMAT_VERSION)
        return run_id

    def holding(self, run_id: str | None) -> "RunFolder":
        """This folder, or the one that the run was moved to when another took its place."""
        if run_id is None or self.run_id == run_id:
            return self
        home = self.path.resolve()
        moved = (RunFolder(path) for path in home.parent.glob(f"{glob.escape(home.name)}_[0-9]*"))
        return next((folder for folder in moved if folder.run_id == run_id), self)

    def locked(self) -> AbstractContextManager[None]:
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"exp_name {str(self.path)!r} is a file. Choose another name.")
        refusal = f"Another agent is training in {self.path}. Wait until it ends, or choose another exp_name."
        return locked(self.path / ".lock", refusal)

    def claim(self, run_id: str | None, step: int, *, must_match: bool) -> tuple[str, Checkpoint | None]:
        """The id under which to train, and the run's snapshot if that was taken at ``step``.

        A run goes on in its folder only from where it ended. Anything else starts a new one.
        """
        latest = self._latest() if run_id is not None else None
        if latest and not (latest.is_ours and latest.meta.run_id == run_id):
            latest = None
        snapshot = latest if latest and latest.step == step and latest.snapshot else None
        if must_match and not snapshot:
            raise RunError(f"{self.path} has changed since its snapshot was read. Call resume() again.")
        if run_id is None or latest is None or latest.step > step:
            self._move_aside()
            return uuid.uuid4().hex, None
        return run_id, snapshot

    def prepare(self, config: Config, run_id: str, iteration: int) -> None:
        """Describe the run, and clear away what a crash left from after ``iteration``."""
        identity = {"format_version": FORMAT_VERSION, "algorithm": config.algorithm, "run_id": run_id}
        write_json(self.identity, identity)
        write_json(self.cfg, storable(as_tree(config)))
        later = [path for number, path in self._periodic_files().items() if number > iteration]
        for path in (*later, *self.checkpoints.rglob(".*.part")):
            path.unlink()

    def _move_aside(self) -> None:
        """Only what a run writes is moved: the folder may be the user's working directory."""
        training = [self.checkpoints, self.identity, self.cfg, self.metrics, self.curve]
        if any(path.exists() for path in training):
            destination = aside(self.path.resolve())
            destination.mkdir()
            for path in (*training, self.videos, self.demo_data, self.export, self.tensorboard, self.path / "wandb"):
                if path.exists():
                    path.rename(destination / path.name)
            log.warning(f"Moved the earlier run in {self.path} to {destination}.")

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
            path.unlink()

    def _latest(self) -> Checkpoint | None:
        if self.snapshot.is_file():
            return Checkpoint(self.snapshot)
        paths = (self.final, *list(self._periodic_files().values())[-1:], self.best)
        return max((Checkpoint(path) for path in paths if path.is_file()), key=lambda c: c.step, default=None)

    def latest(self) -> Checkpoint:
        """The snapshot or, without one, the newest checkpoint."""
        _ = self.run_id  # refuses a newer format
        latest = self._latest()
        if latest is None:
            raise FileNotFoundError(f"{self.path} holds no checkpoint. Give a run's folder or a checkpoint file.")
        return latest
