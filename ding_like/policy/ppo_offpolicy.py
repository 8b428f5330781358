"""Proximal policy optimisation (Schulman et al., 2017) on a buffer of recent rollouts."""

from typing import Any

import torch

from ding_like.config.policy_gradient import PPOOffPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.ring import RingBuffer
from ding_like.learn.trainable import Metrics
from ding_like.model import VAC
from ding_like.ops.statistics import standardize
from ding_like.policy.base.policy_gradient import PolicyGradientBase
from ding_like.policy.common.advantages import as_tensors, in_critic_units
from ding_like.policy.ppo import LARGEST_LOG_RATIO


class PPOOffPolicy(PolicyGradientBase[PPOOffPolicyConfig]):
    """Off-policy PPO. Advantages and returns are worked out once, when a rollout is stored."""

    schema = PPOOffPolicyConfig
    takes_preset_networks = True
    model_class = VAC
    extra_names = ("log_prob",)
    loop = "replay"

    def setup(self) -> None:
        learn = self.cfg.learn
        clipping: dict[str, Any] = {learn.grad_clip_type: learn.grad_clip_value} if learn.grad_clip_type else {}
        self.make_optimizer(learn.value_norm, **clipping)

    def make_replay(self) -> RingBuffer:
        return RingBuffer(self.cfg.other.replay_buffer.replay_buffer_size, self.device)

    def replay_bytes(self) -> int:
        obs_bytes = self.preprocessor.stored.stored_bytes
        row_bytes = obs_bytes + self.action_bytes + 16 + (obs_bytes + 8) * self.needs_next_obs  # a float takes 4
        return self.cfg.other.replay_buffer.replay_buffer_size * row_bytes

    def to_store(self, rollout: Rollout) -> Batch:
        steps = as_tensors(rollout, self.device)
        self.preprocessor.observe(rollout)
        rows = self.returns(steps, self.cfg.collect.gae_lambda)
        self.value_scale.observe(rows.returns)
        return rows

    def preprocess(self, batch: Batch) -> Batch:
        # The critic's units move while a row waits in the buffer, so its target is put into them only now.
        return in_critic_units(super().preprocess(batch), self.value_scale)

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn
        clip = learn.clip_ratio
        logit, value = self.logit_and_value(batch.obs)
        log_prob, entropies = self.distribution.log_prob_entropy(logit, batch.get("mask"), batch.action)

        # Policy loss: the clipped surrogate objective.
        log_ratio = (log_prob - batch.log_prob).clamp(max=LARGEST_LOG_RATIO)
        ratio = log_ratio.exp()
        advantage = standardize(batch.advantage) if learn.adv_norm else batch.advantage
        policy_loss = -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()

        # Value loss: the squared error against the GAE return. With `value_clip`, nothing is gained by moving further
        # than `clip` from the value that the critic had before.
        squared_error = (value - batch.target).square()
        if learn.value_clip:
            clipped = batch.value + (value - batch.value).clamp(-clip, clip)
            squared_error = torch.maximum(squared_error, (clipped - batch.target).square())
        value_loss = 0.5 * squared_error.mean()

        entropy = entropies.mean()
        loss = policy_loss + learn.value_weight * value_loss - learn.entropy_weight * entropy
        self.optimizer.minimize(loss)
        metrics = {"total_loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return metrics | {"approx_kl": (ratio.detach() - log_ratio.detach()).mean() - 1}
