"""What PG, A2C and both PPOs share: a stochastic actor, advantages, and the sum of their three losses."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar, cast

import torch
from torch import Generator, Tensor, nn

from ding_like.config.policy_gradient import GradientPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.learn.optimizer import Adam, unused_by
from ding_like.learn.trainable import Metrics
from ding_like.model.heads import DiscreteHead, GaussianHead, PPOFDiscreteHead, SDEHead
from ding_like.model.layers import Obs, blank, has_images, output_layer
from ding_like.ops.returns import gae
from ding_like.ops.statistics import standardize
from ding_like.policy.base.policy import Policy
from ding_like.policy.common.distributions import DiagGaussian, Expected, HybridDistribution, MaskedCategorical
from ding_like.policy.common.exploration import GSDENoise
from ding_like.policy.common.value_scale import make_value_scale
from ding_like.utils.log import warn_once

GradientConfigT = TypeVar("GradientConfigT", bound=GradientPolicyConfig)


def orthogonal_init(model: Any) -> None:
    """PPO's usual start: orthogonal layers, and an actor that hardly prefers any action."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.orthogonal_(layer.weight, math.sqrt(2))
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    for head in (model.actor_head if hasattr(model, "actor_head") else model.head).modules():
        if isinstance(head, GaussianHead) and head.sigma_type == "independent":
            nn.init.constant_(head.log_sigma_param, -0.5)
        if isinstance(head, GaussianHead | SDEHead | DiscreteHead | PPOFDiscreteHead):
            for layer in {output_layer(head), getattr(head, "mu", output_layer(head))}:
                layer.weight.detach().mul_(0.01)


class PolicyGradientBase(Policy[GradientConfigT]):
    """``update`` takes ``obs``, ``action``, the behaviour's ``log_p``, ``advantage``, and the critic's old
    ``value`` and new ``target``, both in the critic's units.
    """

    metrics: ClassVar[tuple[str, ...]] = ("total_loss", "policy_loss", "value_loss", "entropy")
    gae_lambda: float
    value_weight: float
    epochs = 1

    @functools.cached_property
    def distribution(self) -> MaskedCategorical | DiagGaussian | HybridDistribution:
        if self.action_kind == "discrete":
            return self.choices
        amounts = DiagGaussian(self.action_size)
        return amounts if self.action_kind == "continuous" else HybridDistribution(self.choices, amounts)

    def build_model(self) -> nn.Module:
        model = self.model_class(**self.model_arguments())
        if self.cfg.learn.ppo_param_init:
            orthogonal_init(model)
        return model

    def model_arguments(self) -> dict[str, Any]:
        return {**dict(self.cfg.model), "action_space": self.cfg.action_space}

    def make_optimizer(self, critic: nn.Module, value_norm: str | None, **options: Any) -> None:
        trained = dict.fromkeys([*self.model.parameters(), *critic.parameters()])
        learn = self.cfg.learn
        if learn.learning_rate_critic is not None:
            options["own_lr"] = dict.fromkeys(self._not_the_actors(trained), learn.learning_rate_critic)
            if not options["own_lr"]:
                warn_once("learning_rate_critic has no effect, as no weight belongs to a critic or baseline alone.")
        self.optimizer = Adam(trained, learn.learning_rate, **options)
        self.value_scale = make_value_scale(value_norm, critic).to(self.device)
        self.parts.update(optimizer=self.optimizer, value_scale=self.value_scale)

    @torch.enable_grad()
    def _not_the_actors(self, parameters: Iterable[Tensor]) -> list[Tensor]:
        outputs = self.actor_outputs(blank(self.obs_shape, 2, self.device)).values()
        return unused_by((output for output, _ in outputs), parameters)

    @property
    def critic(self) -> nn.Module:
        return getattr(self.model, "critic", self.model)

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

    def sample_outputs(self, obs: Obs) -> Expected:
        values = {"value": (self.value(obs), ()), "compute_actor_critic value": (self.logit_and_value(obs)[1], ())}
        return {**self.actor_outputs(obs), **values}

    def actor_outputs(self, obs: Obs) -> Expected:
        return self.distribution.expected(self.logit(obs))

    # Acting.

    def start_exploring(self, n_env: int) -> None:
        if getattr(cfg := cast(Any, self.cfg).model, "use_sde", False) and self.action_size:
            amounts, logit = self.distribution, self.logit(blank(cfg.obs_shape, 2, self.device))
            amounts, logit = (
                (amounts.amounts, logit["action_args"]) if isinstance(amounts, HybridDistribution) else (amounts, logit)
            )
            self.held_noise = GSDENoise(logit, n_env, cast(Any, self.cfg).collect.sde_sample_freq, self.generator)
            cast(DiagGaussian, amounts).held = self.held_noise

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self.distribution.mode(self.logit(obs), mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.distribution.sample(self.logit(obs), mask, generator)

    def log_p_and_entropy(self, logit: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.distribution.terms(logit, batch.get("mask"), batch.action)

    # From a rollout to rows for `update`.

    def _in_chunks(self, function: Callable[[Batch], Tensor], **columns: Tensor) -> Tensor:
        """Apply a network to a whole [T, N] rollout without holding all its activations at once."""
        size = 256 if has_images(self.obs_shape) else 2048
        chunks = zip(*(column.flatten(0, 1).split(size) for column in columns.values()), strict=True)
        results = [function(self.encode(Batch(zip(columns, chunk, strict=True)))) for chunk in chunks]
        return torch.cat(results).view(columns["obs"].shape[:2])

    @torch.no_grad()
    def record(self, rollout: Rollout) -> Batch:
        """The rollout as tensors, with the behaviour's log-probabilities. Then the normalisers move on."""
        arrays = rollout.columns()
        steps = Batch({name: torch.as_tensor(array, device=self.device) for name, array in arrays.items()})
        steps["log_p"] = self._in_chunks(
            lambda rows: self.log_p_and_entropy(self.logit(rows.obs), rows)[0], obs=steps.obs, action=steps.action
        )
        self.inputs.observe(rollout)
        return steps

    @torch.no_grad()
    def estimate(self, steps: Batch) -> Batch:
        """A row for each real step, with advantages and value targets by the current critic."""
        scale = self.value_scale
        value, next_value = (
            scale.decode(self._in_chunks(lambda rows: self.value(rows.obs), obs=obs))
            for obs in (steps.obs, steps.next_obs)
        )
        reward = self.inputs.reward(steps.reward) + steps.get("bonus", 0)
        advantage = gae(reward, value, next_value, steps.terminated, steps.truncated, self.cfg.gamma, self.gae_lambda)
        rows = Batch(obs=steps.obs, action=steps.action, log_p=steps.log_p, advantage=advantage, value=value)
        rows = Batch({name: x[steps.valid] if "valid" in steps else x.flatten(0, 1) for name, x in rows.items()})
        returns = rows.advantage + rows.value
        scale.observe(returns)
        rows.update(value=scale.encode(rows.value), target=scale.encode(returns))
        return rows

    def encode(self, batch: Batch) -> Batch:
        if (mask := self.inputs.mask(batch.obs)) is not None:
            batch["mask"] = mask
        batch["obs"] = self.inputs.obs(batch.obs)  # type: ignore[assignment]
        return batch

    # Learning.

    def advantage(self, batch: Batch) -> Tensor:
        return standardize(batch.advantage) if self.cfg.learn.adv_norm else batch.advantage

    def descend(self, policy_loss: Tensor, value_loss: Tensor, entropy: Tensor) -> Metrics:
        loss = policy_loss.add(value_loss, alpha=self.value_weight).sub(entropy, alpha=self.cfg.learn.entropy_weight)
        self.optimizer.minimize(loss)
        return {"total_loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
