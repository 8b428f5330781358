"""The arguments of a ``train`` call, which a snapshot keeps so that ``resume`` can finish it."""

import math
import sys
from dataclasses import dataclass
from typing import Any, Self

from ding_like.envs.opening import check_context
from ding_like.utils.arguments import positive, whole
from ding_like.utils.limits import MOST_ENVS

ENV_COUNTS = ("collector_env_num", "evaluator_env_num")  # which are keys of cfg.env too


@dataclass(frozen=True)
class TrainArgs:
    """The arguments of one ``train`` call, checked."""

    step: int
    max_seconds: float | None = None
    patience: int | None = None
    n_iter_log_show: int = sys.maxsize
    n_iter_save_ckpt: int = sys.maxsize
    save_seconds: float = 60
    collector_env_num: int = 1
    evaluator_env_num: int = 1
    context: str | None = None
    debug: bool = False
    tensorboard: bool = False
    wandb: bool | None = None  # None leaves it to the environment
    use_rnd: bool = False  # whether random network distillation adds to the rewards
    demonstrations: dict[str, Any] | None = None  # their ``BoundDataset.dataset_ref``
    demo_share: float = 0.0
    evaluates: bool = True
    shows_progress: bool = True

    @classmethod
    def checked(cls, **passed: Any) -> Self:
        check_context(passed.get("context"))
        for name, value in passed.items():
            if value is None and name in ("max_seconds", "patience", "wandb"):
                continue
            if name in ("max_seconds", "save_seconds"):
                passed[name] = positive(name, value)
            elif name in ("step", "patience", "n_iter_log_show", "n_iter_save_ckpt", *ENV_COUNTS):
                passed[name] = whole(name, value, most=MOST_ENVS if name in ENV_COUNTS else math.inf)
            elif name in ("debug", "tensorboard", "wandb"):
                passed[name] = bool(value)
        return cls(**passed)

    def describe_end(self, stop_value: float) -> str:
        """A sentence for the log on what will end the call."""
        if not self.evaluates:
            return f"It ends after {self.step:,} steps."
        ends = [f"when a return of {stop_value:g} is confirmed"] if stop_value < math.inf else []
        ends += [f"after {self.max_seconds:g} s"] if self.max_seconds else []
        ends += [f"after {self.patience} evaluations without a gain"] if self.patience else []
        if not ends:
            return f"It ends after {self.step:,} steps; max_seconds=, patience= or cfg.env.stop_value end it sooner."
        return f"It ends {', '.join(ends)}, or after {self.step:,} steps."
