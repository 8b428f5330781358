"""Twin delayed DDPG (Fujimoto et al., 2018)."""

import torch

from ding_like.config.continuous import TD3PolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.ops.distributions import tanh_saturation
from ding_like.ops.statistics import standardize, weighted_mean
from ding_like.policy.base.actor_critic import DeterministicActorBase
from ding_like.policy.common.critics import min_q, q_and_losses, q_values


class TD3Policy(DeterministicActorBase[TD3PolicyConfig]):
    """TD3: DDPG with twin critics, target policy smoothing and delayed actor updates."""

    schema = TD3PolicyConfig
    takes_preset_networks = True

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn

        # Target: the lower target critic's value of the target actor's action, smoothed with clipped noise.
        with torch.no_grad():
            next_action = self.target_model(batch.next_obs, mode="compute_actor")["action"]
            if learn.noise:
                smoothing = (learn.noise_sigma * batch.noise).clamp(learn.noise_range.min, learn.noise_range.max)
                next_action = (next_action + smoothing).clamp(-1, 1)
            next_value = min_q(self.target_model, batch.next_obs, next_action)
            reward = standardize(batch.reward) if self.cfg.reward_batch_norm else batch.reward
            target = reward + batch.discount * next_value

        # Critic loss: each critic's squared TD error, or its cross-entropy.
        q, losses = q_and_losses(self.model, batch.obs, batch.action, target)  # [critics, B] and [B]
        td_error = q - target
        critic_loss = weighted_mean(losses, batch.get("weight"))
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "q_value": q.mean(), "td_error": td_error}

        # Actor loss, at every `actor_update_freq`-th update: maximise the first critic's value of its action.
        if self.update_actor:
            action = self.greedy(batch.obs)
            actor_loss = -q_values(self.model, batch.obs, action)[0].mean()
            if learn.saturation_weight:
                actor_loss = actor_loss + learn.saturation_weight * tanh_saturation(action).mean()
            if self.cfg.is_fine_tuned:
                actor_loss = actor_loss + self.anchor_loss(batch, td_error)
            self.actor_optimizer.minimize(actor_loss)
            metrics["actor_loss"] = actor_loss

        # Polyak step of the target actor and critics. DI-engine takes it every time, and the paper only with the actor.
        if self.update_actor or not learn.delay_target_update:
            self.target_model.update(learn.target_theta)
        return metrics
