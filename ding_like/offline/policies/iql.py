"""Implicit Q-learning (Kostrikov et al., 2022), which never asks for the value of an action outside the data."""

import copy
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ding_like.config.offline import IQLPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam, minimize_jointly
from ding_like.learn.target_network import TargetNetwork
from ding_like.learn.trainable import Metrics
from ding_like.model.encoders import side_encoder
from ding_like.model.layers import Obs, Style, has_images
from ding_like.offline.policies.bc import gaussian_bc_loss
from ding_like.ops.distributions import pick, sample_gaussian
from ding_like.policy.base.actor_critic import CategoricalActorBase, DeterministicActorBase, make_optimizers
from ding_like.policy.common.critics import min_q, min_q_table, q_tables, q_values

_LARGEST_EXPONENT = 50  # of an advantage weight, whose exponential would otherwise overflow


class _ValueAndSigma(nn.Module):
    """What IQL needs beyond an actor and Q-critics: the value network V(s), and a continuous actor's log sigma."""

    def __init__(self, cfg: Any, action_size: int) -> None:
        super().__init__()
        style = Style(cfg.activation, layer_norm=cfg.layer_norm)
        sizes = [cfg.critic_head_hidden_size] * (cfg.critic_head_layer_num + 1)
        if has_images(cfg.obs_shape):
            sizes = cfg.encoder_hidden_size_list or [32, 64, 64, 256]
        encoder, features = side_encoder(copy.deepcopy(cfg.encoder), cfg.obs_shape, sizes, style)
        if cfg.encoder is not None:  # it may be frozen, so V gets the hidden layers that a Q-critic has
            sizes = [cfg.critic_head_hidden_size] * (cfg.critic_head_layer_num + 1)
            encoder = nn.Sequential(encoder, style.hidden([features, *sizes]))
        self.value = nn.Sequential(encoder, nn.Linear(sizes[-1], 1)).train()  # the encoder was copied in eval mode
        self.log_sigma = nn.Parameter(torch.zeros(max(action_size, 1)))


class IQLPolicy(DeterministicActorBase[IQLPolicyConfig]):
    """IQL for continuous actions. The model's actor gives the mean of a Gaussian."""

    schema = IQLPolicyConfig

    def model_arguments(self) -> dict[str, Any]:
        return {**super().model_arguments(), "action_space": "regression"}

    def setup(self) -> None:
        learn = self.cfg.learn
        self.actor_optimizer, self.critic_optimizer = make_optimizers(
            self, learn.learning_rate_actor, learn.learning_rate_critic
        )
        self.target_model = TargetNetwork(self.model, self.critic_optimizer)
        self.value_and_sigma = _ValueAndSigma(self.cfg.model, self.action_size).to(self.device)
        self.value_optimizer = Adam(self.value_and_sigma.value.parameters(), learn.learning_rate_critic)
        self.sigma_optimizer = Adam([self.value_and_sigma.log_sigma], learn.learning_rate_actor)

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn
        value = self.value_and_sigma.value

        # Targets: V(s) learns from the lower target critic at the data's action, and Q(s, a) from V(s').
        with torch.no_grad():
            data_q = min_q(self.target_model, batch.obs, batch.action)
            next_value = value(batch.next_obs).squeeze(-1)
            target = batch.reward + batch.discount * next_value

        # Value loss: expectile regression, which weighs the better of the data's actions more.
        advantage = data_q - value(batch.obs).squeeze(-1)
        value_loss = ((learn.expectile - (advantage < 0).float()).abs() * advantage.square()).mean()
        self.value_optimizer.minimize(value_loss)

        # Critic loss: each critic's squared TD error.
        q = torch.stack(q_values(self.model, batch.obs, batch.action))  # [critics, B]
        critic_loss = (q - target).square().sum(0).mean()
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "value_loss": value_loss, "q_value": q.mean()}

        # Actor loss: behaviour cloning, weighted by the exponential of the advantage.
        if self.update_actor:
            weight = (learn.beta * advantage.detach()).clamp(max=_LARGEST_EXPONENT).exp().clamp(max=learn.max_weight)
            actor_loss = (weight * self.bc_loss(batch)).mean()
            minimize_jointly(actor_loss, self.actor_optimizer, self.sigma_optimizer)
            metrics["actor_loss"] = actor_loss

        # Polyak step of the target critics.
        self.target_model.update(learn.target_theta)
        return metrics

    def bc_loss(self, batch: Batch) -> Tensor:
        return gaussian_bc_loss(self.greedy(batch.obs), self.value_and_sigma.log_sigma.exp(), batch.action)

    def explore(self, obs: Obs, generator: Generator, _mask: Tensor | None = None, /) -> Tensor:
        return sample_gaussian(self.greedy(obs), self.value_and_sigma.log_sigma.exp(), generator).clamp_(-1, 1)


class DiscreteIQLPolicy(CategoricalActorBase[IQLPolicyConfig]):
    """IQL for discrete actions."""

    schema = IQLPolicyConfig

    def setup(self) -> None:
        learn = self.cfg.learn
        self.actor_optimizer, self.critic_optimizer = make_optimizers(
            self, learn.learning_rate_actor, learn.learning_rate_critic
        )
        self.target_model = TargetNetwork(self.model, self.critic_optimizer)
        self.value_and_sigma = _ValueAndSigma(self.cfg.model, self.action_size).to(self.device)
        self.value_optimizer = Adam(self.value_and_sigma.value.parameters(), learn.learning_rate_critic)

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn
        value = self.value_and_sigma.value

        # Targets: V(s) learns from the lower target critic at the data's action, and Q(s, a) from V(s').
        with torch.no_grad():
            data_q = pick(min_q_table(self.target_model, batch.obs), batch.action)
            next_value = value(batch.next_obs).squeeze(-1)
            target = batch.reward + batch.discount * next_value

        # Value loss: expectile regression, which weighs the better of the data's actions more.
        advantage = data_q - value(batch.obs).squeeze(-1)
        value_loss = ((learn.expectile - (advantage < 0).float()).abs() * advantage.square()).mean()
        self.value_optimizer.minimize(value_loss)

        # Critic loss: each critic's squared TD error.
        q = torch.stack([pick(table, batch.action) for table in q_tables(self.model, batch.obs)])  # [critics, B]
        critic_loss = (q - target).square().sum(0).mean()
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "value_loss": value_loss, "q_value": q.mean()}

        # Actor loss: behaviour cloning, weighted by the exponential of the advantage.
        if self.update_actor:
            weight = (learn.beta * advantage.detach()).clamp(max=_LARGEST_EXPONENT).exp().clamp(max=learn.max_weight)
            actor_loss = (weight * self.bc_loss(batch)).mean()
            self.actor_optimizer.minimize(actor_loss)
            metrics["actor_loss"] = actor_loss

        # Polyak step of the target critics.
        self.target_model.update(learn.target_theta)
        return metrics

    def bc_loss(self, batch: Batch) -> Tensor:
        return -self.categorical.log_prob_entropy(self.logit(batch.obs), batch.get("mask"), batch.action)[0]
