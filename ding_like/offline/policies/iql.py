"""Implicit Q-learning (Kostrikov et al., 2022), which never asks for the value of an action outside the data."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ding_like.config.offline import IQLPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam, minimize_jointly
from ding_like.learn.trainable import Metrics
from ding_like.model import ContinuousQAC, DiscreteQAC
from ding_like.model.encoders import make_encoder
from ding_like.model.layers import Chain, Obs, Style, has_images
from ding_like.offline.policies.bc import gaussian_bc_loss
from ding_like.ops.distributions import pick, sample_gaussian
from ding_like.policy.base.actor_critic import QACPolicy, q_values
from ding_like.policy.common.distributions import Expected
from ding_like.policy.sac_discrete import q_tables


class _Extras(nn.Module):
    """What a QAC model lacks: the value of a state, and the spread of a continuous actor."""

    def __init__(self, cfg: Any, action_size: int) -> None:
        super().__init__()
        style = Style(cfg.activation, layer_norm=cfg.layer_norm)
        sizes = [cfg.critic_head_hidden_size] * (cfg.critic_head_layer_num + 1)
        if has_images(cfg.obs_shape):
            sizes = cfg.encoder_hidden_size_list or [32, 64, 64, 256]
        self.value = Chain(make_encoder(cfg.obs_shape, sizes, style), nn.Linear(sizes[-1], 1))
        self.log_sigma = nn.Parameter(torch.zeros(max(action_size, 1)))


class IQLPolicy(QACPolicy[Any]):
    schema = IQLPolicyConfig
    metrics = ("critic_loss", "value_loss", "actor_loss", "q_value")

    @classmethod
    def suited_to(cls, cfg: Any) -> type["IQLPolicy"]:
        return DiscreteIQLPolicy if cfg.action_space == "discrete" else cls

    def build_model(self) -> nn.Module:
        return ContinuousQAC(**dict(self.cfg.model), action_space="regression")

    def setup(self) -> None:
        learn = self.cfg.learn
        self.make_optimizers(learn.learning_rate_actor, learn.learning_rate_critic)
        self.extras = _Extras(self.cfg.model, self.action_size).to(self.device)
        self.value_optimizer = Adam(self.extras.value.parameters(), learn.learning_rate_critic)
        self.sigma_optimizer = Adam([self.extras.log_sigma], learn.learning_rate_actor)
        self.parts.update(value=self.extras, optimizer_value=self.value_optimizer, optimizer_sigma=self.sigma_optimizer)

    def greedy(self, obs: Obs, _mask: Tensor | None = None, /) -> Tensor:
        return self.model(obs, mode="compute_actor")["action"]

    def explore(self, obs: Obs, generator: Generator, _mask: Tensor | None = None, /) -> Tensor:
        return sample_gaussian(self.greedy(obs), self.extras.log_sigma.exp(), generator).clamp_(-1, 1)

    def bc_loss(self, batch: Batch) -> Tensor:
        return gaussian_bc_loss(self.greedy(batch.obs), self.extras.log_sigma.exp(), batch.action)

    def q_of(self, model: nn.Module, obs: Obs, action: Tensor) -> Sequence[Tensor]:
        return q_values(model, obs, action)

    def q_taken(self, obs: Obs, action: Tensor) -> Sequence[Tensor]:
        return self.q_of(self.model, obs, action)

    def update(self, batch: Batch) -> Metrics:
        learn, value = self.cfg.learn, self.extras.value
        with torch.no_grad():
            q = reduce(torch.minimum, self.q_of(self.target_model, batch.obs, batch.action))
            target = torch.addcmul(batch.reward, batch.discount, value(batch.next_obs).squeeze(-1))
        advantage = q - value(batch.obs).squeeze(-1)
        value_loss = ((learn.expectile - (advantage < 0).float()).abs() * advantage.square()).mean()
        self.value_optimizer.minimize(value_loss)
        metrics = {**self.update_critics(batch, target), "value_loss": value_loss}
        if self.phase:
            weight = (learn.beta * advantage.detach()).clamp(max=50).exp().clamp(max=learn.max_weight)
            metrics["actor_loss"] = (weight * self.bc_loss(batch)).mean()
            minimize_jointly(metrics["actor_loss"], self.actor_optimizer, self.sigma_optimizer)
        return metrics


class DiscreteIQLPolicy(IQLPolicy):
    model_class = DiscreteQAC

    def build_model(self) -> nn.Module:
        return DiscreteQAC(**dict(self.cfg.model))

    def logit(self, obs: Obs) -> Tensor:
        return self.model(obs, mode="compute_actor")["logit"]

    def sample_outputs(self, obs: Obs) -> Expected:
        return self.choices.expected(self.logit(obs)) | self.choices.expected(q_tables(self.model, obs)[0], "q_value")

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self.choices.mode(self.logit(obs), mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.choices.sample(self.logit(obs), mask, generator)

    def bc_loss(self, batch: Batch) -> Tensor:
        return -self.choices.terms(self.logit(batch.obs), batch.get("mask"), batch.action)[0]

    def q_of(self, model: nn.Module, obs: Obs, action: Tensor) -> Sequence[Tensor]:
        return [pick(q, action) for q in q_tables(model, obs)]
