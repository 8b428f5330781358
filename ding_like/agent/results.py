"""What the agents' verbs return."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class TrainingReturn:
    """``env_step`` and ``train_iter`` (gradient steps) count all of the agent's training so far.

    ``solved`` says whether this call ended because fresh episodes confirmed ``cfg.env.stop_value``.
    """

    wandb_url: str | None
    env_step: int = field(default=0, kw_only=True)
    train_iter: int = field(default=0, kw_only=True)
    best_eval_value: float | None = field(default=None, kw_only=True)
    solved: bool = field(default=False, kw_only=True)


@dataclass
class EvalReturn:
    """The mean and the population standard deviation of raw episode returns."""

    eval_value: np.float32
    eval_value_std: np.float32
