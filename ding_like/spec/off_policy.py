"""The definitions of SAC, DDPG and DQN."""

from typing import Any, Literal

from pydantic import Field
from torch import nn

from ding_like import bonus
from ding_like.config.numbers import Count, Fraction, Natural, Period, Positive, Rate
from ding_like.config.tree import Tree
from ding_like.model.heads import GaussianHead, SDEHead
from ding_like.model.layers import HeadShape
from ding_like.spec.base import TrainingDefinition
from ding_like.spec.fields import DDPGKwargs, DQNKwargs, EntropyWeight, LearningRate, SACKwargs, Steps, TargetEntropy
from ding_like.spec.networks import ActorQ, Layers, QNetwork
from ding_like.spec.storing import definition_type
from ding_like.utils.errors import UsageError

NEVER = 2**62


class _OffPolicy(TrainingDefinition):
    """The base class of off-policy definitions, with the fields of the replay buffer and the update schedule."""

    buffer_size: Count = 1_000_000
    """The transitions that the replay buffer holds."""
    learning_starts: Natural = 100
    """Steps with random actions, before the first update."""
    batch_size: Count | None = 64
    """None is the default."""
    tau: Rate = 0.005
    """How far an update moves the target networks."""
    optimize_memory_usage: bool = False
    """Store each observation once."""
    train_freq: Steps = 1
    """Steps of each env in a rollout."""
    gradient_steps: Period = 1
    """Updates after each rollout; -1 is one for each of its steps."""

    def policy_cfg(self, n_env: int, rate: float) -> Tree:  # noqa: ARG002
        steps = self.train_freq * n_env
        return {
            "random_collect_size": self.learning_starts,
            "collect.n_sample": steps,
            "learn.update_per_collect": steps if self.gradient_steps < 0 else self.gradient_steps,
            "learn.batch_size": self.batch_size or type(self).model_fields["batch_size"].default,
            "other.replay_buffer.replay_buffer_size": self.buffer_size,
            "other.replay_buffer.compact": self.optimize_memory_usage,
        }


@definition_type
class SACAgent(_OffPolicy):
    """Soft actor-critic, for bounded continuous actions."""

    agent_class = bonus.SACAgent
    kwargs_schema = SACKwargs

    agent_type: Literal["SAC"] = Field(alias="type")
    ent_coef: EntropyWeight = "auto"
    """The weight of the entropy. 'auto' learns it from 1, and 'auto_0.1' from 0.1."""
    target_update_interval: Count = 1
    """Gradient steps between updates of the target networks."""
    target_entropy: TargetEntropy = "auto"
    """What a learned weight steers toward. 'auto' is minus the size of an action."""
    use_sde: bool = False
    """Explore with state-dependent noise (gSDE)."""
    sde_sample_freq: Period = -1
    """Steps between draws of that noise; -1 is one for each rollout."""
    use_sde_at_warmup: bool = False
    """Use that noise, and not random actions, before learning starts."""

    def _inactive_fields(self) -> dict[str, str]:
        inactive = {} if self.use_sde else dict.fromkeys(("sde_sample_freq", "use_sde_at_warmup"), "use_sde")
        if not self._learns_alpha:
            inactive["target_entropy"] = "ent_coef='auto'"
        return super()._inactive_fields() | inactive

    @property
    def _learns_alpha(self) -> bool:
        return isinstance(self.ent_coef, str)

    def policy_cfg(self, n_env: int, rate: float) -> Tree:
        return super().policy_cfg(n_env, rate) | {
            **{f"learn.learning_rate_{part}": rate for part in ("q", "policy", "alpha")},
            "learn.discount_factor": self.gamma,
            "learn.target_theta": self.tau,
            "learn.target_update_freq": self.target_update_interval,
            "learn.auto_alpha": self._learns_alpha,
            "learn.log_space": self._learns_alpha,
            "learn.alpha": float(self.ent_coef.partition("_")[2] or 1) if self._learns_alpha else self.ent_coef,
            "learn.target_entropy": None if self.target_entropy == "auto" else self.target_entropy,
            "model.use_sde": self.use_sde,
            "collect.sde_sample_freq": self.sde_sample_freq,
            "collect.use_sde_at_warmup": self.use_sde_at_warmup,
        }

    def _networks(self, layers: Layers, kwargs: Any) -> nn.Module:
        action_dim = layers.actions.continuous_dim
        log_std = kwargs.log_std_init
        if layers.actions.kind != "continuous":
            raise UsageError(f"SAC needs continuous actions, unlike {layers.actions.space}. Use PPO, A2C or DQN.")

        def head(shape: HeadShape) -> nn.Module:
            if self.use_sde:
                return SDEHead(shape, action_dim, -3 if log_std is None else log_std, squashed=True)
            return GaussianHead(shape, action_dim, "conditioned")

        pi, qf = kwargs.widths([256, 256])
        model = ActorQ(layers, pi, qf, kwargs.n_critics or 2, head)
        for module in model.modules():
            if isinstance(module, GaussianHead) and log_std is not None:
                nn.init.constant_(module.log_sigma_layer.bias, log_std)
        return model


@definition_type
class DDPGAgent(_OffPolicy):
    """Deep deterministic policy gradient, for bounded continuous actions. After the warm-up it adds no noise."""

    agent_class = bonus.DDPGAgent
    kwargs_schema = DDPGKwargs

    agent_type: Literal["DDPG"] = Field(alias="type")
    buffer_size: Count = 100_000

    def policy_cfg(self, n_env: int, rate: float) -> Tree:
        return super().policy_cfg(n_env, rate) | {
            **{f"learn.learning_rate_{part}": rate for part in ("actor", "critic")},
            "learn.discount_factor": self.gamma,
            "learn.target_theta": self.tau,
            "collect.noise_sigma": 0,
        }

    def _networks(self, layers: Layers, kwargs: Any) -> nn.Module:
        action_dim = layers.actions.continuous_dim
        pi, qf = kwargs.widths([256, 256] if self._has_own_cnn else [400, 300])
        return ActorQ(layers, pi, qf, kwargs.n_critics or 1, lambda shape: nn.Linear(shape.n_in, action_dim))


@definition_type
class DQNAgent(_OffPolicy):
    """Double DQN, for discrete actions."""

    agent_class = bonus.DQNAgent
    kwargs_schema = DQNKwargs

    agent_type: Literal["DQN"] = Field(alias="type")
    learning_rate: LearningRate = 1e-4
    learning_starts: Natural = 256
    batch_size: Count | None = 32
    tau: Rate = 1.0
    train_freq: Steps = 4
    target_update_interval: Count = 256
    """Env steps between updates of the target network."""
    exploration_fraction: Fraction = 0.1
    """The share of `learn`'s steps over which epsilon falls."""
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.05
    max_grad_norm: Positive = 10.0

    def policy_cfg(self, n_env: int, rate: float) -> Tree:
        return super().policy_cfg(n_env, rate) | {
            "learn.learning_rate": rate,
            "discount_factor": self.gamma,
            "learn.target_tau": self.tau,
            # That key counts gradient steps. ScheduleCallback updates the target by env steps instead.
            "learn.target_update_freq": NEVER,
            "learn.grad_norm": self.max_grad_norm,
        }

    def _networks(self, layers: Layers, kwargs: Any) -> nn.Module:
        widths, _ = kwargs.widths([] if self._has_own_cnn else [64, 64])
        return QNetwork(layers, widths)
