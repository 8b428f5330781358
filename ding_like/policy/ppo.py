"""Proximal policy optimisation (Schulman et al., 2017), on fresh rollouts (PPOF) or on a buffer of recent ones."""

from typing import Any, TypeVar

import torch

from ding_like.config.policy_gradient import PPOFPolicyConfig, PPOOffPolicyConfig, PPOPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.ring import RingBuffer
from ding_like.learn.trainable import Metrics
from ding_like.model import VAC, PPOFModel
from ding_like.policy.base.policy_gradient import PolicyGradientBase
from ding_like.policy.common.rnd import RND

PPOConfigT = TypeVar("PPOConfigT", bound=PPOPolicyConfig)

_LARGEST_LOG_RATIO = 20  # beyond it a ratio would overflow, and one stale row would ruin the weights


class PPOPolicy(PolicyGradientBase[PPOConfigT]):
    metrics = (*PolicyGradientBase.metrics, "approx_kl")

    def setup_ppo(self, **optimizer_options: Any) -> None:
        self.gae_lambda, self.value_weight = self.cfg.collect.gae_lambda, self.cfg.learn.value_weight
        self.make_optimizer(self.critic, self.cfg.learn.value_norm, **optimizer_options)

    def update(self, batch: Batch) -> Metrics:
        clip = self.cfg.learn.clip_ratio
        logit, value = self.logit_and_value(batch.obs)
        log_p, entropy = self.log_p_and_entropy(logit, batch)

        log_ratio = (log_p - batch.log_p).clamp(max=_LARGEST_LOG_RATIO)
        ratio, advantage = log_ratio.exp(), self.advantage(batch)
        policy_loss = -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()

        squared_error = (value - batch.target).square()
        if self.cfg.learn.value_clip:
            clipped = batch.value + (value - batch.value).clamp(-clip, clip)
            squared_error = torch.maximum(squared_error, (clipped - batch.target).square())

        metrics = self.descend(policy_loss, 0.5 * squared_error.mean(), entropy.mean())
        return {**metrics, "approx_kl": (ratio.detach() - log_ratio.detach()).mean() - 1}


class PPOFPolicy(PPOPolicy[PPOFPolicyConfig]):
    schema = PPOFPolicyConfig
    model_class = PPOFModel

    def model_arguments(self) -> dict[str, Any]:
        return {**super().model_arguments(), "popart_head": self.cfg.learn.value_norm == "popart"}

    def setup(self) -> None:
        learn = self.cfg.learn
        self.epochs = learn.epoch_per_collect
        self.setup_ppo(weight_decay=learn.weight_decay, clip_norm=learn.grad_norm)
        self.curiosity = self.parts["rnd"] = RND(self.cfg.rnd, self.inputs.layout, self.device)


class PPOOffPolicy(PPOPolicy[PPOOffPolicyConfig]):
    """Advantages and targets are worked out once, when a rollout is stored."""

    schema = PPOOffPolicyConfig
    model_class = VAC

    def setup(self) -> None:
        learn = self.cfg.learn
        self.setup_ppo(**{learn.grad_clip_type: learn.grad_clip_value} if learn.grad_clip_type else {})

    def make_replay(self) -> RingBuffer:
        return RingBuffer(self.cfg.other.replay_buffer.replay_buffer_size, self.device)

    def replay_bytes(self) -> int:
        return self.cfg.other.replay_buffer.replay_buffer_size * (
            self.inputs.layout.stored_bytes + self.action_bytes + 16
        )

    def to_store(self, rollout: Rollout) -> Batch:
        return self.estimate(self.record(rollout))
