"""What the agents' verbs return."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class TrainingReturn:
    """``env_step`` and ``train_iter`` (gradient steps) count all of the agent's training so far."""

    wandb_url: str | None
    env_step: int = field(default=0, kw_only=True)
    train_iter: int = field(default=0, kw_only=True)
    best_eval_value: float | None = field(default=None, kw_only=True)


@dataclass
class EvalReturn:
    """The mean and the population standard deviation of raw episode returns."""

    eval_value: np.float32
    eval_value_std: np.float32
