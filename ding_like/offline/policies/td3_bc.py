"""TD3+BC (Fujimoto and Gu, 2021): TD3, whose actor is also drawn toward the data's actions."""

from typing import Any, ClassVar

from torch import Tensor

from ding_like.config.offline import TD3BCPolicyConfig
from ding_like.data.batch import Batch
from ding_like.policy.base.actor_critic import q_values
from ding_like.policy.td3 import DDPGPolicy


class TD3BCPolicy(DDPGPolicy):
    schema: ClassVar[Any] = TD3BCPolicyConfig
    cfg: Any

    def bc_loss(self, batch: Batch) -> Tensor:
        return (self.greedy(batch.obs) - batch.action).square().mean(-1)

    def actor_loss(self, batch: Batch) -> Tensor:
        action = self.greedy(batch.obs)
        q = q_values(self.model, batch.obs, action)[0]
        weight = self.cfg.learn.alpha / (q.detach().abs().mean() + 1e-8)
        return (action - batch.action).square().mean() - weight * q.mean()
