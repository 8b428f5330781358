"""TD3+BC (Fujimoto and Gu, 2021)."""

import torch
from torch import Tensor

from ding_like.config.offline import TD3BCPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.policy.base.actor_critic import DeterministicActorBase
from ding_like.policy.common.critics import min_q, q_values


class TD3BCPolicy(DeterministicActorBase[TD3BCPolicyConfig]):
    """TD3+BC: TD3, whose actor is also drawn toward the data's actions."""

    schema = TD3BCPolicyConfig

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn

        # Target, as in TD3: the lower target critic's value of the target actor's smoothed action.
        with torch.no_grad():
            next_action = self.target_model(batch.next_obs, mode="compute_actor")["action"]
            if learn.noise:
                smoothing = (learn.noise_sigma * batch.noise).clamp(learn.noise_range.min, learn.noise_range.max)
                next_action = (next_action + smoothing).clamp(-1, 1)
            next_value = min_q(self.target_model, batch.next_obs, next_action)
            target = batch.reward + batch.discount * next_value

        # Critic loss: each critic's squared TD error.
        q = torch.stack(q_values(self.model, batch.obs, batch.action))  # [critics, B]
        critic_loss = (q - target).square().sum(0).mean()
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "q_value": q.mean()}

        # Actor loss: imitation, less the first critic's value. Dividing by the values' size makes alpha unitless.
        if self.update_actor:
            action = self.greedy(batch.obs)
            value = q_values(self.model, batch.obs, action)[0]
            weight = learn.alpha / (value.detach().abs().mean() + 1e-8)
            actor_loss = (action - batch.action).square().mean() - weight * value.mean()
            self.actor_optimizer.minimize(actor_loss)
            metrics["actor_loss"] = actor_loss

        # Polyak step of the target actor and critics. DI-engine takes it every time, and the paper only with the actor.
        if self.update_actor or not learn.delay_target_update:
            self.target_model.update(learn.target_theta)
        return metrics

    def bc_loss(self, batch: Batch) -> Tensor:
        return (self.greedy(batch.obs) - batch.action).square().mean(-1)
