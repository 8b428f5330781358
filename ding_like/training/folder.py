"""A run's folder."""

import csv
import glob
import json
import uuid
from pathlib import Path

from ding_like.config.common import Config
from ding_like.config.resolve import as_tree
from ding_like.config.tree import storable
from ding_like.console import say
from ding_like.files import PathLike, aside, atomic, user_path
from ding_like.training.checkpoint import Checkpoint

FORMAT_VERSION = 1
_KEPT_CHECKPOINTS = 3


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = user_path(path)
        self.checkpoints = self.path / "ckpt"
        self.best = self.checkpoints / "eval.pth.tar"
        self.final = self.checkpoints / "final.pth.tar"
        self.identity = self.path / "run.json"
        self.cfg = self.path / "cfg.json"
        self.metrics = self.path / "metrics.csv"
        self.curve = self.path / "learning_curve.png"
        self.videos = self.path / "videos"
        self.demo_data = self.path / "demo_data"

    @property
    def run_id(self) -> str | None:
        return json.loads(self.identity.read_bytes())["run_id"] if self.identity.is_file() else None

    def holding(self, run_id: str | None) -> "RunFolder":
        """This folder, or the one that the run was moved to when another took its place."""
        if run_id is None or self.run_id == run_id:
            return self
        home = self.path.resolve()
        moved = (RunFolder(path) for path in home.parent.glob(f"{glob.escape(home.name)}_[0-9]*"))
        return next((folder for folder in moved if folder.run_id == run_id), self)

    def claim(self, config: Config, run_id: str | None, env_step: int) -> str:
        """Get ready for training, and return the run's id. A run goes on in its folder only from where it ended."""
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"exp_name {str(self.path)!r} is a file. Choose another name.")
        if run_id is None or run_id != self.run_id or any(row["env_step"] > env_step for row in self.rows()[-1:]):
            self._move_aside()
            run_id = uuid.uuid4().hex
        identity = {"format_version": FORMAT_VERSION, "algorithm": config.algorithm, "run_id": run_id}
        for path, content in ((self.identity, identity), (self.cfg, storable(as_tree(config)))):
            with atomic(path) as scratch:
                scratch.write_text(json.dumps(content, indent=2) + "\n")
        return run_id

    def _move_aside(self) -> None:
        """Only what a run writes is moved: the folder may be the user's working directory."""
        training = [self.checkpoints, self.identity, self.cfg, self.metrics, self.curve]
        if any(path.exists() for path in training):
            destination = aside(self.path.resolve())
            destination.mkdir()
            for path in (*training, self.videos, self.demo_data, self.path / "wandb"):
                if path.exists():
                    path.rename(destination / path.name)
            say(f"Moved the earlier run in {self.path} to {destination}.")

    def rows(self) -> list[dict[str, float]]:
        """The metrics table, without its empty cells."""
        if not self.metrics.is_file():
            return []
        with self.metrics.open(newline="", encoding="utf-8-sig") as file:
            return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]

    def periodic(self, iteration: int) -> Path:
        return self.checkpoints / f"iteration_{iteration}.pth.tar"

    def _periodic_files(self) -> list[Path]:
        """Oldest first."""
        numbered = {
            path.name[len("iteration_") : -len(".pth.tar")]: path for path in self.checkpoints.glob("iteration_*")
        }
        return [numbered[number] for number in sorted(filter(str.isdecimal, numbered), key=int)]

    def prune(self) -> None:
        for path in self._periodic_files()[:-_KEPT_CHECKPOINTS]:
            path.unlink()

    def latest(self) -> Checkpoint:
        found = [Checkpoint(path) for path in (self.final, *self._periodic_files()[-1:], self.best) if path.is_file()]
        if not found:
            raise FileNotFoundError(f"{self.path} holds no checkpoint. Give a run's folder or a checkpoint file.")
        return max(found, key=lambda checkpoint: checkpoint.content.get("counters", {}).get("env_step", 0))
