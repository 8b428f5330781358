"""The base class of the algorithms that learn from stored transitions."""

import math
from typing import ClassVar, cast

import torch
from torch import Generator, Tensor

from ding_like.config.common import ActionKind, OffPolicyConfig, PolicyConfig, ReplayPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.buffer import ReplayBuffer
from ding_like.data.replay.frames import FrameStore
from ding_like.data.replay.prioritized import PrioritizedReplayBuffer
from ding_like.policy.base.policy import ConfigT, LoopKind, Policy, ReplayPlan
from ding_like.policy.common.discount import AdaptiveDiscount
from ding_like.policy.common.exploration import CorrelatedNoise
from ding_like.utils.arrays import Array, like


class OffPolicyBase(Policy[ConfigT]):
    """Base of off-policy algorithms, online or offline. Continuous actions lie in [-1, 1].

    ``update`` gets ``obs``, ``action``, ``reward``, ``next_obs`` and ``discount``, such that the target is
    ``reward + discount * value(next_obs)`` for any ``nstep`` and any kind of episode end. With action masks it also
    gets ``mask`` and ``next_mask``, and with prioritised replay ``weight``.
    """

    schema: ClassVar[type[PolicyConfig]] = OffPolicyConfig
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete", "continuous")
    needs_bounded_actions = True
    loop: ClassVar[LoopKind] = "replay"

    def _set_up(self) -> None:
        if isinstance(self.cfg, ReplayPolicyConfig) and (least := self.cfg.collect.min_discount_factor):
            self.adaptive_discount = AdaptiveDiscount(self.cfg.gamma, least, None).to(self.device)
        super()._set_up()

    def held_noise(self, generator: Generator) -> Tensor | None:
        """The next step's standard normal noise, if ``collect.noise_hold`` applies to this call."""
        noise = self.exploration_noise
        return noise.draw() if isinstance(noise, CorrelatedNoise) and noise.holds and noise.serves(generator) else None

    def random_actions(self, obs: Array) -> Array:
        noise = self.held_noise(self.generator)
        if noise is None:
            return super().random_actions(obs)
        if self.action_kind == "continuous":
            return like(obs, (noise / math.sqrt(2)).erf())  # uniform in [-1, 1]
        mask = self.preprocessor.mask(torch.as_tensor(obs, device=self.device))
        return like(obs, self.categorical.highest(noise[:, 1:], mask))

    def replay_plan(self) -> ReplayPlan:
        cfg = cast(ReplayPolicyConfig, self.cfg)
        is_random = not (cfg.is_fine_tuned or self.extra_names)  # random actions would come without the extras
        most = getattr(cfg, "max_random_collect_size", 0)
        return ReplayPlan(cfg.random_collect_size * is_random, most, cfg.collect.overlap, cfg.priority)

    def make_replay(self) -> ReplayBuffer:
        cfg = cast(ReplayPolicyConfig, self.cfg)
        buffer = cfg.other.replay_buffer
        frames = None
        if self._stores_frames:
            frames = FrameStore(self.preprocessor.stored, buffer.replay_buffer_size, self.device, self._compact)
        extras = (*self.extra_names, *self.info_names, *(self.lagrangian.columns if self.lagrangian else ()))
        replay: ReplayBuffer
        if cfg.priority:
            weighted = cfg.priority_IS_weight
            replay = PrioritizedReplayBuffer(buffer, self.device, cfg.gamma, cfg.nstep, weighted, frames, extras)
        else:
            replay = ReplayBuffer(buffer.replay_buffer_size, self.device, cfg.gamma, cfg.nstep, frames, extras)
        if self.adaptive_discount:  # for a stored buffer, which is restored into this one
            replay.use_gamma(self.adaptive_discount.value)
        return replay

    def replay_bytes(self) -> int:
        cfg = cast(ReplayPolicyConfig, self.cfg)
        observations = self.preprocessor.stored
        rows = cfg.other.replay_buffer.replay_buffer_size
        if self._stores_frames:
            obs_bytes = FrameStore.bytes_for(observations, rows, self._compact)
        else:
            obs_bytes = rows * 2 * observations.stored_bytes
        # Reward and discount, and where they are used, the link to the next row, the priority and hindsight's index.
        optional = 8 * (cfg.nstep > 1) + 8 * cfg.priority + 29 * cfg.uses_hindsight
        return obs_bytes + rows * (self.action_bytes + 8 + optional)

    @property
    def _compact(self) -> bool:
        """Whether the observation after a termination is left out. Hindsight reads its goal."""
        cfg = cast(ReplayPolicyConfig, self.cfg)
        return cfg.other.replay_buffer.compact and not cfg.uses_hindsight

    @property
    def _stores_frames(self) -> bool:
        """Whether replay keeps an observation once, and not again as the ``next_obs`` of the step before."""
        is_compact = cast(ReplayPolicyConfig, self.cfg).other.replay_buffer.compact
        return self.preprocessor.observations.has_images or is_compact

    def anchor_loss(self, batch: Batch, td_error: Tensor) -> Tensor | float:
        """What a fine-tuned actor pays for straying from its slow average. Dropout would pass for a distance."""
        with self.eval_mode():
            return self.model.anchor_loss(batch.obs, td_error, batch.get("mask"))

    def to_store(self, rollout: Rollout) -> Rollout:
        if self.adaptive_discount:
            self.preprocessor.gamma = self.adaptive_discount.observe(rollout)
        if self.cfg.is_fine_tuned:
            self.model.move_anchor(rollout)
        self.preprocessor.observe(rollout)
        return rollout
