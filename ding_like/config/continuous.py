"""Schemas of DDPG, TD3 and SAC."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from ding_like.config.common import (
    FROM_THE_ACTIONS,
    HindsightConfig,
    ReplayCollect,
    ReplayFineTuning,
    ReplayLearn,
    ReplayPolicyConfig,
)
from ding_like.config.models import DDPGModelConfig, QACModelConfig, SACModelConfig, TD3ModelConfig
from ding_like.config.numbers import BelowOne, Count, Fraction, Natural, NonNegative, Period, Positive
from ding_like.config.section import Role, Section, defaults, section
from ding_like.utils.errors import UsageError


class QACLearn(ReplayLearn):
    """``policy.learn`` of the actor-critics with Q-critics."""

    batch_size: Count = 256
    target_theta: Fraction = 0.005
    discount_factor: Annotated[Fraction, Role.REPLAY] = 0.99
    actor_update_freq: Count = 1


class NoiseRange(Section):
    """The bounds at which target policy smoothing clips its noise."""

    min: float = -0.5
    max: float = 0.5

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise UsageError(f"min ({self.min}) must not exceed max ({self.max})")
        return self


class TargetNoise(Section):
    """The keys of target policy smoothing in ``policy.learn``."""

    noise: bool = True
    noise_sigma: NonNegative = 0.2
    noise_range: NoiseRange = section(NoiseRange)


class DDPGLearn(TargetNoise, QACLearn):
    """``policy.learn`` of DDPG."""

    learning_rate_actor: Positive = 1e-3
    learning_rate_critic: Positive = 1e-3
    noise: bool = False
    saturation_weight: NonNegative = 0.0


class TD3Learn(DDPGLearn):
    """``policy.learn`` of TD3."""

    actor_update_freq: Count = 2
    noise: bool = True
    delay_target_update: bool = False


class SoftKeys(Section):
    """The keys of ``policy.learn`` that SAC shares with its offline kin."""

    learning_rate_q: Positive = 3e-4
    learning_rate_policy: Positive = 3e-4
    learning_rate_alpha: Positive = 3e-4
    alpha: NonNegative = 0.2
    auto_alpha: bool = True
    log_space: Annotated[bool, Role.STRUCTURAL] = True
    target_entropy: float | None = None
    init_w: Annotated[Positive, Role.INITIAL] = 3e-3


class SACLearn(SoftKeys, QACLearn):
    """``policy.learn`` of SAC."""

    target_entropy_per_action: float = -1.0  # without `target_entropy`; for continuous actions
    target_update_freq: Count = 1

    @model_validator(mode="after")
    def _has_a_logarithm(self) -> Self:
        if self.log_space and not self.alpha:
            raise UsageError("an alpha of 0 needs log_space=False")
        return self


class QACCollect(ReplayCollect):
    """``policy.collect`` of the actor-critics with Q-critics."""

    noise_correlation: BelowOne = 0.0  # between one step's exploration noise and the next
    noise_hold: Count = 1
    hold_after_warm_up: bool = True


class DDPGCollect(QACCollect):
    """``policy.collect`` of DDPG."""

    noise_sigma: NonNegative = 0.1


class SACCollect(QACCollect):
    """``policy.collect`` of SAC."""

    sde_sample_freq: Period = -1
    use_sde_at_warmup: bool = False


class QACPolicyConfig(ReplayPolicyConfig):
    """``cfg.policy`` of the actor-critics with Q-critics."""

    model: QACModelConfig
    learn: QACLearn
    collect: QACCollect
    hindsight: HindsightConfig = section(HindsightConfig)
    max_random_collect_size: Natural = 0
    fine_tuning: ReplayFineTuning = section(ReplayFineTuning)


@defaults({"random_collect_size": 25_000, "other.replay_buffer.replay_buffer_size": 100_000})
class DDPGPolicyConfig(QACPolicyConfig):
    """``cfg.policy`` of DDPG."""

    action_space: Annotated[Literal["continuous"], *FROM_THE_ACTIONS] = "continuous"
    reward_batch_norm: bool = False
    model: DDPGModelConfig = section(DDPGModelConfig)
    learn: DDPGLearn = section(DDPGLearn)
    collect: DDPGCollect = section(DDPGCollect)


class TD3PolicyConfig(DDPGPolicyConfig):
    """``cfg.policy`` of TD3."""

    model: TD3ModelConfig = section(TD3ModelConfig)
    learn: TD3Learn = section(TD3Learn)


@defaults({"random_collect_size": 10_000, "other.replay_buffer.replay_buffer_size": 1_000_000})
class SACPolicyConfig(QACPolicyConfig):
    """``cfg.policy`` of SAC."""

    action_space: Annotated[Literal["continuous", "discrete"], *FROM_THE_ACTIONS] = "continuous"
    model: SACModelConfig = section(SACModelConfig)
    learn: SACLearn = section(SACLearn)
    collect: SACCollect = section(SACCollect)

    @model_validator(mode="after")
    def _keys_of_continuous_actions(self) -> Self:
        is_set = {
            "collect.noise_correlation": self.collect.noise_correlation,
            "collect.noise_hold": self.collect.noise_hold > 1,
            "collect.hold_after_warm_up": not self.collect.hold_after_warm_up,
            "learn.target_entropy_per_action": self.learn.target_entropy_per_action != -1,
            **{f"model.{key}": getattr(self.model, key) for key in ("use_sde", "n_atom", "hyperspherical")},
        }
        if self.action_space == "discrete" and (keys := [key for key in is_set if is_set[key]]):
            raise UsageError(f"{keys[0]} is for continuous actions, so leave it out")
        return self
