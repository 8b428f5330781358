"""ReBRAC (Tarasov et al., 2023), and a form of it for discrete actions."""

from typing import Any

import torch
from torch import Tensor

from ding_like.config.offline import ReBRACPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn import TargetNetwork
from ding_like.learn.trainable import Metrics
from ding_like.model.layers import Obs
from ding_like.ops import pick
from ding_like.policy import min_q, min_q_table, q_tables, q_values
from ding_like.policy.base.actor_critic import CategoricalActorBase, DeterministicActorBase, make_optimizers


class ReBRACPolicy(DeterministicActorBase[ReBRACPolicyConfig]):
    """ReBRAC: TD3 with a penalty for leaving the data's actions, in the actor's loss and in the critics' target."""

    schema = ReBRACPolicyConfig
    needs_next_action = True

    def model_arguments(self) -> dict[str, Any]:
        return {**super().model_arguments(), "action_space": "regression"}

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn

        # Target, as in TD3, less a penalty for the distance from the action that the data took next.
        with torch.no_grad():
            next_action = self.target_model(batch.next_obs, mode="compute_actor")["action"]
            if learn.noise:
                smoothing = (learn.noise_sigma * batch.noise).clamp(learn.noise_range.min, learn.noise_range.max)
                next_action = (next_action + smoothing).clamp(-1, 1)
            distance = torch.where(batch.has_next_action, (next_action - batch.next_action).square().sum(-1), 0)
            next_value = min_q(self.target_model, batch.next_obs, next_action) - learn.critic_bc_weight * distance
            target = batch.reward + batch.discount * next_value

        # Critic loss: each critic's squared TD error.
        q = torch.stack(q_values(self.model, batch.obs, batch.action))  # [critics, B]
        critic_loss = (q - target).square().sum(0).mean()
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "q_value": q.mean()}

        if self.update_actor:
            # Actor loss: imitation, less the lower critic's value. Dividing by the values' size leaves no unit.
            action = self.greedy(batch.obs)
            value = min_q(self.model, batch.obs, action)
            imitation = (action - batch.action).square().sum(-1).mean()
            actor_loss = learn.actor_bc_weight * imitation - value.mean() / (value.detach().abs().mean() + 1e-8)
            self.actor_optimizer.minimize(actor_loss)
            metrics["actor_loss"] = actor_loss

            # Polyak step of the target actor and critics.
            self.target_model.update(learn.target_theta)
        return metrics

    def bc_loss(self, batch: Batch) -> Tensor:
        return (self.greedy(batch.obs) - batch.action).square().sum(-1)


class DiscreteReBRACPolicy(CategoricalActorBase[ReBRACPolicyConfig]):
    """ReBRAC for discrete actions. Expectations over the actor are exact sums, and imitation is the cross-entropy."""

    schema = ReBRACPolicyConfig
    needs_next_action = True

    def setup(self) -> None:
        learn = self.cfg.learn
        self.actor_optimizer, self.critic_optimizer = make_optimizers(
            self, learn.learning_rate_actor, learn.learning_rate_critic
        )
        self.target_model = TargetNetwork(self.model, self.critic_optimizer)

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn

        # Target: the actor's expected value, less a penalty for its chance of another action than the data's next.
        with torch.no_grad():
            next_prob = self.probabilities(batch.next_obs, batch.get("next_mask"))
            distance = torch.where(batch.has_next_action, 1 - pick(next_prob, batch.next_action), 0)
            next_q = (next_prob * min_q_table(self.target_model, batch.next_obs)).sum(-1)
            target = batch.reward + batch.discount * (next_q - learn.critic_bc_weight * distance)

        # Critic loss: each critic's squared TD error, plus CQL's regulariser. Without that, nothing would train the
        # value of an action that the data never takes, and with negative rewards it would stay the highest.
        tables = torch.stack(q_tables(self.model, batch.obs))  # [critics, B, A]
        q = torch.stack([pick(table, batch.action) for table in tables])  # [critics, B]
        regularizer = self.categorical.masked_logits(tables, batch.get("mask")).logsumexp(-1) - q
        critic_loss = ((q - target).square() + learn.conservative_weight * regularizer).sum(0).mean()
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "q_value": q.mean()}

        if self.update_actor:
            # Actor loss: imitation, less the expected value of the lower critic, divided by the values' size.
            with torch.no_grad():
                table = min_q_table(self.model, batch.obs)
            value = (self.probabilities(batch.obs, batch.get("mask")) * table).sum(-1)
            imitation = self.bc_loss(batch).mean()
            actor_loss = learn.actor_bc_weight * imitation - value.mean() / (value.detach().abs().mean() + 1e-8)
            self.actor_optimizer.minimize(actor_loss)
            metrics["actor_loss"] = actor_loss

            # Polyak step of the target critics.
            self.target_model.update(learn.target_theta)
        return metrics

    def bc_loss(self, batch: Batch) -> Tensor:
        return -self.categorical.log_prob_entropy(self.logit(batch.obs), batch.get("mask"), batch.action)[0]

    def probabilities(self, obs: Obs, mask: Tensor | None) -> Tensor:
        return self.categorical.masked_logits(self.logit(obs), mask).softmax(-1)
