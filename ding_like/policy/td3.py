"""DDPG (Lillicrap et al., 2016) and TD3 (Fujimoto et al., 2018): one update, with TD3's additions as settings."""

from typing import ClassVar

import torch
from torch import Generator, Tensor

from ding_like.config.continuous import DDPGPolicyConfig, TD3PolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import TargetNetwork
from ding_like.learn.trainable import Metrics
from ding_like.model.layers import Obs, rows_in
from ding_like.ops.statistics import standardize
from ding_like.policy.base.actor_critic import QACPolicy, min_q, q_values


class DDPGPolicy(QACPolicy[DDPGPolicyConfig]):
    schema: ClassVar[type[DDPGPolicyConfig]] = DDPGPolicyConfig
    metrics = ("critic_loss", "actor_loss", "q_value")

    def setup(self) -> None:
        self.make_optimizers(self.cfg.learn.learning_rate_actor, self.cfg.learn.learning_rate_critic)
        self.actor_follower = TargetNetwork(self.actor_optimizer, self.model, self.target_model)
        self.noise_per_row = (self.action_size,) if self.cfg.learn.noise else None

    def greedy(self, obs: Obs, _mask: Tensor | None = None, /) -> Tensor:
        return self.model(obs, mode="compute_actor")["action"]

    def explore(self, obs: Obs, generator: Generator, _mask: Tensor | None = None, /) -> Tensor:
        return (
            self.greedy(obs).add(self.noise(rows_in(obs), generator), alpha=self.cfg.collect.noise_sigma).clamp_(-1, 1)
        )

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn
        with torch.no_grad():
            next_action = self.target_model(batch.next_obs, mode="compute_actor")["action"]
            if learn.noise:
                smoothing = (batch.noise * learn.noise_sigma).clamp_(learn.noise_range.min, learn.noise_range.max)
                next_action = (next_action + smoothing).clamp_(-1, 1)
            next_value = min_q(self.target_model, batch.next_obs, next_action)
            reward = standardize(batch.reward) if self.cfg.reward_batch_norm else batch.reward
        metrics = self.update_critics(batch, torch.addcmul(reward, batch.discount, next_value))

        if self.phase:
            metrics["actor_loss"] = self.actor_loss(batch)
            self.actor_optimizer.minimize(metrics["actor_loss"])
        self.actor_follower.follow(learn.target_theta)
        return metrics

    def actor_loss(self, batch: Batch) -> Tensor:
        return -q_values(self.model, batch.obs, self.greedy(batch.obs))[0].mean()


class TD3Policy(DDPGPolicy):
    """Twin critics, delayed actor updates and target smoothing are on by default."""

    schema = TD3PolicyConfig
