"""What one ``train`` call was asked for, and how far it has come. A snapshot stores both."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TrainArgs:
    step: int
    max_seconds: float | None
    patience: int | None
    n_iter_log_show: int
    n_iter_save_ckpt: int
    save_seconds: float
    collector_env_num: int
    evaluator_env_num: int
    context: str | None
    debug: bool
    tensorboard: bool
    curious: bool = False  # whether random network distillation adds to the rewards
    demonstrations: dict[str, Any] | None = None  # what finds them again
    demo_share: float = 0.0
    evaluates: bool = True
    shows_progress: bool = True

    def ending(self, stop_value: float) -> str:
        if not self.evaluates:
            return f"It ends after {self.step:,} steps."
        ends = [f"when a return of {stop_value:g} is confirmed"] if stop_value < math.inf else []
        ends += [f"after {self.max_seconds:g} s"] if self.max_seconds else []
        ends += [f"after {self.patience} evaluations without a gain"] if self.patience else []
        if not ends:
            return f"It ends after {self.step:,} steps; max_seconds=, patience= or cfg.env.stop_value end it sooner."
        return f"It ends {', '.join(ends)}, or after {self.step:,} steps."


@dataclass
class TrainProgress:
    first_step: int
    first_iter: int
    # When each of these was last done: in iterations, or by the evaluation's own clock.
    evaluated: int
    logged: int
    saved: int
    earlier_seconds: float  # of the run's earlier calls
    seconds: float = 0.0
    logged_step: int | None = None  # the step of its latest row
    without_gain: int = 0  # evaluations in a row
    best_step: int | None = None  # the step of this call's best checkpoint
    ended: str | None = None  # why, once it has
    solved: bool = False
    wandb: dict[str, str] | None = None  # what finds its wandb run again
