"""Logging to Weights & Biases. It is used only if the user has asked for it."""

import os
import sys
from pathlib import Path
from typing import Any

from ding_like.config.tree import Tree
from ding_like.loggers.base import Logger, Row
from ding_like.loggers.wandb_login import is_set_up

_TIMEOUTS = {"init_timeout": 30, "finish_timeout": 60}  # seconds; wandb itself would wait for ever at the end


def wandb_wanted() -> bool:
    """Whether a run is open, WANDB_MODE is set or the user is logged in."""
    run = getattr(sys.modules.get("wandb"), "run", None)
    if run is not None:
        return not run.disabled
    if mode := os.environ.get("WANDB_MODE"):
        return mode != "disabled"
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    return is_set_up()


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
