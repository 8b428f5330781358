"""Schemas of DQN, C51 and SQL."""

import math
from typing import Annotated, Literal

from ding_like.config.common import (
    HindsightConfig,
    Learn,
    ReplayCollect,
    ReplayFineTuning,
    ReplayLearn,
    ReplayOther,
    ReplayPolicyConfig,
)
from ding_like.config.models import C51ModelConfig, DQNModelConfig, QModelConfig
from ding_like.config.numbers import BelowOne, Count, Fraction, Positive, Repeats
from ding_like.config.section import Role, Section, section


class QLearn(ReplayLearn):
    """``cfg.policy.learn`` of the Q-learning algorithms."""

    plumbing = (*Learn.plumbing, "target_theta")

    update_per_collect: Repeats = 3
    learning_rate: Positive = 1e-3
    target_update_freq: Count = 100
    target_tau: Fraction = 1.0  # how far each target update moves; 1 is a copy
    grad_norm: Positive | None = None


class DQNLearn(QLearn):
    """``cfg.policy.learn`` of DQN: adds advantage learning."""

    gap_weight: BelowOne = 0.0


class SQLLearn(QLearn):
    """``cfg.policy.learn`` of soft Q-learning: adds the temperature ``alpha``."""

    alpha: Positive = 0.1


class QCollect(ReplayCollect):
    """``cfg.policy.collect`` of the Q-learning algorithms."""

    n_sample: Count = 8
    noise_hold: Count = 1


class Epsilon(Section):
    """``cfg.policy.other.eps``: the epsilon-greedy schedule, over env steps."""

    type: Literal["exp", "linear"] = "exp"
    start: Fraction = 0.95
    end: Fraction = 0.1
    decay: Count = 10_000

    def at(self, env_step: int) -> float:
        progress = env_step / self.decay
        remaining = math.exp(-progress) if self.type == "exp" else max(1 - progress, 0)
        return self.end + (self.start - self.end) * remaining


class QOther(ReplayOther):
    """``cfg.policy.other`` of the Q-learning algorithms: the replay buffer and the epsilon schedule."""

    eps: Epsilon = section(Epsilon)


class QPolicyConfig(ReplayPolicyConfig):
    """``cfg.policy``: the keys that all Q-learning algorithms have."""

    discount_factor: Annotated[Fraction, Role.REPLAY] = 0.97
    model: QModelConfig = section(QModelConfig)
    learn: QLearn = section(QLearn)
    collect: QCollect = section(QCollect)
    other: QOther = section(QOther)


class DQNPolicyConfig(QPolicyConfig):
    """``cfg.policy`` of DQN."""

    model: DQNModelConfig = section(DQNModelConfig)
    learn: DQNLearn = section(DQNLearn)
    hindsight: HindsightConfig = section(HindsightConfig)
    fine_tuning: ReplayFineTuning = section(ReplayFineTuning)


class C51PolicyConfig(QPolicyConfig):
    """``cfg.policy`` of C51."""

    model: C51ModelConfig = section(C51ModelConfig)


class SQLPolicyConfig(QPolicyConfig):
    """``cfg.policy`` of soft Q-learning."""

    model: DQNModelConfig = section(DQNModelConfig)
    learn: SQLLearn = section(SQLLearn)
