"""What the algorithms that learn from stored transitions share."""

import copy
from typing import Any, TypeVar

from torch import nn

from ding_like.config.common import ReplayPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.buffer import ReplayBuffer
from ding_like.data.replay.frames import FrameStore
from ding_like.data.replay.prioritized import PrioritizedReplayBuffer
from ding_like.policy.base.policy import Policy

ReplayConfigT = TypeVar("ReplayConfigT", bound=ReplayPolicyConfig)


class OffPolicyBase(Policy[ReplayConfigT]):
    target_model: Any

    def make_target(self) -> nn.Module:
        self.target_model = self.parts["target_model"] = copy.deepcopy(self.model).requires_grad_(False)
        return self.target_model

    @property
    def _stores_once(self) -> bool:
        """Whether an observation is kept once, and not also as the step before's ``next_obs``."""
        cfg: Any = self.cfg
        return self.inputs.layout.has_images or cfg.other.replay_buffer.compact

    def make_replay(self) -> ReplayBuffer:
        cfg: Any = self.cfg
        buffer, layout = cfg.other.replay_buffer, self.inputs.layout
        frames = (
            FrameStore(layout, buffer.replay_buffer_size, self.device, buffer.compact) if self._stores_once else None
        )
        if cfg.priority:
            return PrioritizedReplayBuffer(buffer, self.device, cfg.gamma, cfg.nstep, cfg.priority_IS_weight, frames)
        return ReplayBuffer(buffer.replay_buffer_size, self.device, cfg.gamma, cfg.nstep, frames)

    def replay_bytes(self) -> int:
        cfg: Any = self.cfg
        layout, rows = self.inputs.layout, cfg.other.replay_buffer.replay_buffer_size
        compact = cfg.other.replay_buffer.compact
        obs = FrameStore.bytes_for(layout, rows, compact) if self._stores_once else rows * 2 * layout.stored_bytes
        return obs + rows * (self.action_bytes + 8 + 8 * (cfg.nstep > 1) + 8 * cfg.priority)

    def to_store(self, rollout: Rollout) -> Rollout:
        self.inputs.observe(rollout)
        return rollout

    def encode(self, batch: Batch) -> Batch:
        """Stored rows as ``update`` takes them."""
        inputs: Any = self.inputs
        if inputs.layout.mask_size:
            batch.update(mask=inputs.mask(batch.obs), next_mask=inputs.mask(batch.next_obs))
        batch.update(obs=inputs.obs(batch.obs), next_obs=inputs.obs(batch.next_obs), reward=inputs.reward(batch.reward))
        return batch
