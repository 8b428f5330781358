"""Logging to Weights & Biases. It is used only if the user has asked for it."""

import os
import sys
from pathlib import Path
from typing import Any

from ding_like.config.tree import Tree
from ding_like.loggers.base import Logger, Row

_ASKING = ("WANDB_MODE", "WANDB_PROJECT", "WANDB_SWEEP_ID")
_TIMEOUTS = {"init_timeout": 30, "finish_timeout": 60}  # seconds; wandb itself would wait for ever at the end


def wandb_wanted(stated: bool | None = None) -> bool:
    """What the user has ``stated``, or else whether a run is open or the environment asks. A login does not count."""
    run = getattr(sys.modules.get("wandb"), "run", None)
    if stated is False or (run.disabled if run is not None else os.environ.get("WANDB_MODE") == "disabled"):
        return False
    return bool(stated or run is not None or any(map(os.environ.get, _ASKING)))


class WandbLogger(Logger):
    """Logs to wandb: to the run that the program has open, else to the one at ``address``, else to a new one."""

    def __init__(self, folder: Path, cfg: Tree, address: dict[str, str] | None, axis: str, **options: Any) -> None:
        """``options`` are further arguments of ``wandb.init``."""
        import wandb

        self._ours = wandb.run is None
        run: dict[str, Any] = {"project": os.environ.get("WANDB_PROJECT", "ding_like"), "name": folder.resolve().name}
        if address:
            run = {key: address.get(key) for key in ("entity", "project", "id")} | {"resume": "allow"}
        waits: Any = {key: value for key, value in _TIMEOUTS.items() if f"WANDB_{key.upper()}" not in os.environ}
        self._run = wandb.run or wandb.init(**run | options, dir=folder, settings=wandb.Settings(**waits))
        self.address = {key: value for key in ("entity", "project", "id") if (value := getattr(self._run, key))}
        self._run.config.setdefaults(cfg)
        self._run.define_metric("*", step_metric=axis)
        self.url: str | None = self._run.url

    def log(self, row: Row) -> None:
        self._run.log(row)

    def log_video(self, path: Path) -> None:
        import wandb

        self._run.log({"replay": wandb.Video(str(path), format="mp4")})

    def close(self) -> None:
        if self._ours:
            self._run.finish()
