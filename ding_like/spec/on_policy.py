"""The definitions of PPO and A2C."""

from typing import Any, Literal

from pydantic import Field
from torch import nn

from ding_like import bonus
from ding_like.config.numbers import Count, Fraction, NonNegative, Period, Positive
from ding_like.config.tree import Tree
from ding_like.spec.base import TrainingDefinition
from ding_like.spec.fields import LearningRate, OnPolicyKwargs
from ding_like.spec.model import Model
from ding_like.spec.networks import ActorValue, Layers
from ding_like.spec.storing import definition_type
from ding_like.utils.arguments import whole
from ding_like.utils.errors import UsageError


class _OnPolicy(TrainingDefinition):
    """The base class of on-policy definitions, with the fields that PPO and A2C share."""

    kwargs_schema = OnPolicyKwargs

    n_steps: Count
    """Steps of each env in a rollout."""
    gae_lambda: Fraction
    ent_coef: NonNegative = 0.0
    """The weight of the entropy in the loss."""
    vf_coef: NonNegative = 0.5
    """The weight of the value's squared error in the loss."""
    max_grad_norm: Positive = 0.5
    use_sde: bool = False
    """Explore with state-dependent noise (gSDE)."""
    sde_sample_freq: Period = -1
    """Steps between draws of that noise; -1 is one for each rollout."""

    _division: tuple[int, int] | None = None  # n_steps before and after the latest normalizer_divisor

    def get_agent(self, environment: Any, normalizer_divisor: int = 1) -> Model:
        divisor = whole("normalizer_divisor", normalizer_divisor, least=0)
        if not divisor:
            self.get_logger().warning("normalizer_divisor is 0, and counts as 1.")
        # A second call divides the original n_steps again, unless the user has changed the field since.
        undivided = self._division[0] if self._division and self._division[1] == self.n_steps else self.n_steps
        self.n_steps = max(undivided // (divisor or 1), 1)
        self._division = undivided, self.n_steps
        return super().get_agent(environment)

    def _inactive_fields(self) -> dict[str, str]:
        return super()._inactive_fields() | ({} if self.use_sde else {"sde_sample_freq": "use_sde"})

    def policy_cfg(self, n_env: int, rate: float) -> Tree:
        return {
            "collect.n_sample": self.n_steps * n_env,
            "collect.discount_factor": self.gamma,
            "collect.gae_lambda": self.gae_lambda,
            "collect.sde_sample_freq": self.sde_sample_freq,
            "model.use_sde": self.use_sde,
            "learn.learning_rate": rate,
            "learn.entropy_weight": self.ent_coef,
            "learn.grad_norm": self.max_grad_norm,
            "learn.value_norm": None,
            "learn.eps": 1e-5,  # that of Stable-Baselines3's actor-critic policies; its others keep torch's 1e-8
        }

    def _networks(self, layers: Layers, kwargs: Any) -> nn.Module:
        action_kind = layers.actions.kind
        if action_kind == "hybrid":
            raise UsageError("A definition needs discrete or continuous actions. For both at once, use ding_like.PPOF.")
        if action_kind != "continuous" and (self.use_sde or kwargs.log_std_init is not None):
            raise UsageError(f"use_sde and log_std_init are for continuous actions, unlike {layers.actions.space}.")
        pi, vf = kwargs.widths([] if self._has_own_cnn else [64, 64])
        return ActorValue(layers, pi, vf, kwargs.log_std_init or 0, self.use_sde)


@definition_type
class PPOAgent(_OnPolicy):
    """Proximal policy optimisation."""

    agent_class = bonus.PPOF

    agent_type: Literal["PPO"] = Field(alias="type")
    learning_rate: LearningRate = 3e-4
    n_steps: Count = 2048
    batch_size: Count | None = 64
    """None is the default."""
    n_epochs: Count = 10
    gae_lambda: Fraction = 0.95
    clip_range: Positive = 0.2

    def policy_cfg(self, n_env: int, rate: float) -> Tree:
        return super().policy_cfg(n_env, rate) | {
            "learn.batch_size": self.batch_size or type(self).model_fields["batch_size"].default,
            "learn.epoch_per_collect": self.n_epochs,
            "learn.clip_ratio": self.clip_range,
            "learn.value_weight": 2 * self.vf_coef,  # our value loss is half the squared error
            "learn.value_clip": False,
            "learn.recompute_adv": False,
        }


@definition_type
class A2CAgent(_OnPolicy):
    """Advantage actor-critic."""

    agent_class = bonus.A2CAgent

    agent_type: Literal["A2C"] = Field(alias="type")
    learning_rate: LearningRate = 7e-4
    n_steps: Count = 5
    gae_lambda: Fraction = 1.0
    rms_prop_eps: Positive = 1e-5
    use_rms_prop: bool = True
    """Else Adam."""
    normalize_advantage: bool = False

    def _inactive_fields(self) -> dict[str, str]:
        return super()._inactive_fields() | ({} if self.use_rms_prop else {"rms_prop_eps": "use_rms_prop"})

    def policy_cfg(self, n_env: int, rate: float) -> Tree:
        rms_prop = {"learn.betas": (0, 0.99), "learn.debias": False, "learn.eps": self.rms_prop_eps}
        return super().policy_cfg(n_env, rate) | {
            "learn.batch_size": self.n_steps * n_env,
            "learn.value_weight": self.vf_coef,
            "learn.adv_norm": self.normalize_advantage,
            **(rms_prop if self.use_rms_prop else {}),
        }
