"""The base class of PG, A2C and both PPOs."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeVar

from torch import Generator, Tensor, nn

from ding_like.config.common import ActionKind
from ding_like.config.policy_gradient import GradientPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.learn.learner import Learner
from ding_like.learn.optimizer import Adam, unused_by
from ding_like.model import PG, VAC, PPOFModel
from ding_like.model.heads import DiscreteHead, GaussianHead, PPOFDiscreteHead, SDEHead
from ding_like.model.layers import Obs, blank, output_layer
from ding_like.ops.distributions import gumbel_max
from ding_like.policy.base.policy import LoopKind, Policy
from ding_like.policy.common.advantages import compute_returns, in_critic_units
from ding_like.policy.common.discount import AdaptiveDiscount
from ding_like.policy.common.distributions import (
    DiagGaussian,
    HybridDistribution,
    Levels,
    MaskedCategorical,
    OutputShapes,
)
from ding_like.policy.common.exploration import CorrelatedNoise, GSDENoise, UniformAhead
from ding_like.policy.common.value_scale import make_value_scale
from ding_like.utils.log import warn_once

_MOST_DRAWS_AHEAD = 256  # for each step; more would gain little, and take memory

GradientConfigT = TypeVar("GradientConfigT", bound=GradientPolicyConfig)


class PolicyGradientBase(Policy[GradientConfigT]):
    """Base of policy-gradient algorithms: a stochastic actor and a state-value critic under one ``optimizer``."""

    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete", "multi-discrete", "continuous", "hybrid")
    loop: ClassVar[LoopKind] = "rollouts"

    needs_next_obs: ClassVar[bool] = False  # whether batches also hold ``reward``, ``next_obs`` and ``discount``

    @functools.cached_property
    def distribution(self) -> MaskedCategorical | DiagGaussian | Levels | HybridDistribution:
        if self.action_kind == "discrete":
            return self.categorical
        if count := getattr(self.cfg, "action_levels", None):
            return Levels(self.action_size, count, self.device)
        gaussian = DiagGaussian(self.action_size)
        return gaussian if self.action_kind == "continuous" else HybridDistribution(self.categorical, gaussian)

    # Construction.

    def build_model(self) -> nn.Module:
        model = super().build_model()
        if self.cfg.learn.ppo_param_init and type(self).model_class in (VAC, PPOFModel, PG):  # another may be trained
            orthogonal_init(model, keep_encoders=self.cfg.model.encoder is not None)
        return model

    def model_arguments(self) -> dict[str, Any]:
        return {**super().model_arguments(), "action_space": self.cfg.action_space}

    def make_optimizer(self, value_norm: str | None, critic: nn.Module | None = None, **options: Any) -> None:
        """Set ``optimizer`` and ``value_scale``. ``critic`` is one outside the model, and ``options`` are Adam's."""
        learn = self.cfg.learn

        def current_critic() -> nn.Module:
            return getattr(self.model, "critic", self.model) if critic is None else critic

        trained = dict.fromkeys([*self.model.parameters(), *current_critic().parameters()])
        if learn.learning_rate_critic is not None:
            options["own_lr"] = dict.fromkeys(self._unused_by_actor(trained), learn.learning_rate_critic)
            if not options["own_lr"]:
                warn_once("learning_rate_critic has no effect, as no weight belongs to a critic or baseline alone.")
        self.optimizer = Adam(trained, learn.learning_rate, **options)
        collect: Any = self.cfg.collect
        if self.loop == "rollouts" and any(bounds := (collect.min_discount_factor, collect.max_discount_factor)):
            self.adaptive_discount = AdaptiveDiscount(self.cfg.gamma, *bounds)
        self.value_scale = make_value_scale(value_norm, current_critic).to(self.device)

    def _unused_by_actor(self, parameters: Iterable[Tensor]) -> list[Tensor]:
        def outputs() -> list[Tensor]:
            shapes = self.distribution.output_shapes(self.logit(self._first(blank(self.obs_shape, 2, self.device))))
            return [output for output, _ in shapes.values()]

        return unused_by(outputs, parameters)

    def _first(self, obs: Obs) -> Obs:
        """What the model's ``forward`` takes at an episode's first step."""
        return self.recurrence.first_features(obs) if self.recurrence else obs

    def output_shapes(self, obs: Obs) -> OutputShapes:
        obs = self._first(obs)
        values: OutputShapes = {
            "value": (self.value(obs), ()),
            "compute_actor_critic value": (self.logit_and_value(obs)[1], ()),
        }
        return self.distribution.output_shapes(self.logit(obs)) | values

    # The model's outputs. PPOFModel and VAC wrap them differently, and either will do.

    def logit(self, obs: Obs) -> Any:
        output = self.model(obs, mode="compute_actor")
        return output.get("logit", output) if isinstance(output, Mapping) else output

    def value(self, obs: Obs) -> Tensor:
        output = self.model(obs, mode="compute_critic")
        return output["value" if "value" in output else "pred"] if isinstance(output, Mapping) else output

    def logit_and_value(self, obs: Obs) -> tuple[Any, Tensor]:
        output = self.model(obs, mode="compute_actor_critic")
        return output["logit"], output["value"]

    def log_prob_entropy(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The actor's log-probability of ``batch.action`` and its entropy, [B] each."""
        return self.distribution.log_prob_entropy(self.logit(batch.obs), batch.get("mask"), batch.action)

    # Learning from rollouts. With memory, a minibatch is made of sequences, and ``update`` gets features as ``obs``.

    def advantages(self, rollout: Rollout, steps: Batch) -> Batch:
        """The rows to learn from. The normalisers take in the rollout, those of a recurrent policy only in part."""
        cfg: Any = self.cfg
        if self.adaptive_discount:
            self.preprocessor.gamma = self.adaptive_discount.observe(rollout)
        self.preprocessor.observe_rewards(rollout)
        if not self.recurrence:
            self.preprocessor.observe_obs(rollout.flat(rollout.obs))
        rows = self.returns(steps, cfg.collect.gae_lambda)
        self.value_scale.observe(rows.returns)
        return in_critic_units(rows, self.value_scale)

    def returns(self, steps: Batch, gae_lambda: float) -> Batch:
        """``compute_returns`` with this policy's critic."""
        parts = self.value, self.preprocessor, self.value_scale
        return compute_returns(steps, *parts, gae_lambda, self.recurrence, with_next_obs=self.needs_next_obs)

    def finish_rollout(self, rollout: Rollout) -> None:
        """Stored states hold observations as they were normalised when acting, so that lasts until now."""
        if self.recurrence:
            self.preprocessor.observe_obs(rollout.flat(rollout.obs))

    def run_epoch(self, rows: Batch, learner: Learner, batch_size: int) -> int:
        learn: Any = self.cfg.learn
        self._sequence_length = min(learn.sequence_length, batch_size) if self.recurrence else 1
        return learner.run_epoch(rows, batch_size, self._sequence_length)

    def preprocess(self, batch: Batch) -> Batch:
        batch = super().preprocess(batch)
        if self.recurrence:
            batch["obs"] = self.recurrence.unroll(batch, self._sequence_length)
        return batch

    # Acting.

    def evaluates_greedily(self) -> bool:
        return self.cfg.deterministic_eval

    def start_exploring(self, n_env: int) -> None:
        cfg: Any = self.cfg
        if self.action_kind == "discrete" and self.categorical.has_one_part and self.device.type == "cpu":
            (options,) = self.categorical.sizes
            is_worth_it = self._explores_as_usual() and n_env * options <= _MOST_DRAWS_AHEAD
            self.exploration_noise = UniformAhead(n_env, options, self.generator) if is_worth_it else None
        if not (cfg.model.use_sde and self.action_size):
            return
        logit = self.logit(self._first(blank(self.obs_shape, 2, self.device)))
        logit = logit["action_args"] if self.action_kind == "hybrid" else logit
        self.explore_with(GSDENoise(logit, n_env, cfg.collect.sde_sample_freq, self.generator))

    def explore_with(self, noise: GSDENoise | CorrelatedNoise) -> None:
        """In place of fresh noise, for the continuous part of an action."""
        distribution: Any = self.distribution
        self.exploration_noise = getattr(distribution, "gaussian", distribution).noise = noise

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self.distribution.mode(self.logit(obs), mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.distribution.sample(self.logit(obs), mask, generator)

    def _explores_as_usual(self) -> bool:
        usual = PolicyGradientBase.explore, PolicyGradientBase.log_prob_entropy
        return tuple(getattr(each, "__func__", None) for each in (self.explore, self.log_prob_entropy)) == usual

    def explore_with_extras(self, obs: Obs, generator: Generator, mask: Tensor | None) -> tuple[Tensor, Batch]:
        notes_log_prob = "log_prob" in self.extra_names
        if not self._explores_as_usual():
            rows = Batch(obs=obs, action=self.explore(obs, generator, mask), mask=mask)
            return rows.action, Batch(log_prob=self.log_prob_entropy(rows)[0]) if notes_log_prob else Batch()
        logit = self.logit(obs)  # one pass of the actor serves both
        noise = self.exploration_noise
        if isinstance(noise, UniformAhead) and noise.serves(generator):
            action = gumbel_max(self.categorical.masked_logits(logit, mask), noise.uniform)
        else:
            action = self.distribution.sample(logit, mask, generator)
        if not notes_log_prob:
            return action, Batch()
        return action, Batch(log_prob=self.distribution.log_prob_entropy(logit, mask, action)[0])


def orthogonal_init(model: Any, *, keep_encoders: bool) -> None:
    """PPO's usual start: orthogonal layers, and an actor that hardly prefers any action.

    ``keep_encoders`` is for a user's encoder, which may be pretrained.
    """
    actor_head = getattr(model, "actor_head", getattr(model, "head", None))
    parts = actor_head.modules() if isinstance(actor_head, nn.Module) else ()
    heads = [part for part in parts if isinstance(part, GaussianHead | SDEHead | DiscreteHead | PPOFDiscreteHead)]
    encoders = [part for name, part in model.named_children() if keep_encoders and name.endswith("encoder")]
    kept = {layer for part in (*encoders, *getattr(model, "cells", ())) for layer in part.modules()}
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer not in kept:
            nn.init.orthogonal_(layer.weight, math.sqrt(2))
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    for head in heads:
        if isinstance(head, GaussianHead) and head.sigma_type == "independent":
            nn.init.constant_(head.log_sigma_param, -0.5)
        for layer in {output_layer(head), getattr(head, "mu", output_layer(head))}:
            layer.weight.detach().mul_(0.01)
