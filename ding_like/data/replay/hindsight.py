"""Hindsight replay (Andrychowicz et al., 2017): sampled transitions get goals that their episodes reached."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Generator

from ding_like.config.common import Config
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.buffer import ENDS_ANYWAY, REWARD_OFFSET, ReplayBuffer
from ding_like.data.replay.mixed import MixedSampler
from ding_like.data.replay.prioritized import PrioritizedReplayBuffer
from ding_like.data.shaping import shaped_reward
from ding_like.envs.goals import ACHIEVED, DESIRED, GoalFunctions, Goals
from ding_like.utils.arrays import to_numpy
from ding_like.utils.log import warn_once

_BLOCK_BYTES = 2**22  # of observations that are relabelled in one go
_ROUNDING = 1e-4  # of a reward; within this, `step` and `compute_reward` agree


class Hindsight:
    """Relabels batches by ``cfg.policy.hindsight``. The env's functions are NumPy code, so it precedes the update.

    A relabelled row is a single step whatever ``nstep`` is, since the actions after it pursued another goal.
    """

    def __init__(self, config: Config, functions: GoalFunctions) -> None:
        self._config = config
        self._cfg: Any = config.policy.hindsight  # type: ignore[attr-defined]
        self._functions = functions
        self._fields = functions.fields
        self._terminated = None if config.policy.learn.ignore_done else functions.terminated

    def _reward(self, achieved: Goals, desired: Goals) -> np.ndarray:
        return shaped_reward(self._functions.reward(achieved, desired), self._config)

    def to_store(self, rollout: Rollout) -> Rollout:
        """With what of each step's reward and end does not come from its goal, such as a crash and its penalty."""
        obs, next_obs, reward, ends = (
            to_numpy(rollout.flat(each)) for each in (rollout.obs, rollout.next_obs, rollout.reward, rollout.terminated)
        )
        achieved = self._fields.read(next_obs, ACHIEVED)
        before, after = (self._fields.read(each, DESIRED) for each in (obs, next_obs))
        offset = reward - self._reward(achieved, after)
        if not all(map(np.array_equal, before, after)):  # an env that moves its goal may reward by either
            other = reward - self._reward(achieved, before)
            offset = np.where(abs(other) < abs(offset), other, offset)
        offset[abs(offset) <= _ROUNDING * abs(reward)] = 0
        if offset.any():
            warn_once(
                "The env's rewards differ from compute_reward's. Hindsight keeps that difference for any goal, which "
                "is right for a cost such as a crash's. If a wrapper scales rewards, or the rest depends on the goal "
                "too, correct compute_reward or set cfg.policy.hindsight=False."
            )
        if self._terminated and ends.any():
            ends = ends & (self._terminated(achieved, after) == 0)

        extras = {REWARD_OFFSET: offset.astype(np.float32), ENDS_ANYWAY: ends}
        return replace(rollout, extras=rollout.extras | {name: rollout.unflat(x) for name, x in extras.items()})

    def successes(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """The observations and rewards of the steps, had each one's goal been what it reached. For the normalisers."""
        obs = to_numpy(rollout.flat(rollout.obs)).copy()
        achieved = self._fields.read(to_numpy(rollout.flat(rollout.next_obs)), ACHIEVED)
        self._fields.set_desired(obs, achieved)
        return obs, self._reward(achieved, self._fields.read(obs, DESIRED))

    def batches(
        self, sampler: ReplayBuffer | MixedSampler, count: int, size: int, generator: Generator
    ) -> Iterator[Batch]:
        """``count`` batches of transitions, each with what ``sample_indices`` gave for it."""
        if isinstance(sampler, MixedSampler | PrioritizedReplayBuffer):
            at_once = 1
        else:
            at_once = max(_BLOCK_BYTES // (size * self._fields.stored_bytes), 1)
        for done in range(0, count, at_once):
            batches = min(at_once, count - done)
            block = sampler.sample_indices(batches * size, generator)
            block.update(sampler.gather(block))
            if isinstance(sampler, MixedSampler):  # demonstrations keep their goals
                self.relabel(sampler.main, Batch({name: x[: sampler.split] for name, x in block.items()}), generator)
            else:
                self.relabel(sampler, block, generator)
            for columns in zip(*(column.split(size) for column in block.values()), strict=True):
                yield Batch(zip(block, columns, strict=True))

    def relabel(self, replay: Any, batch: Batch, generator: Generator) -> None:
        """Change a share of the rows of ``batch``, which ``replay`` has gathered from ``batch.index``, in place."""
        lot, position = to_numpy(torch.rand(2, len(batch.index), generator=generator, device=replay.device))
        chosen = np.flatnonzero(lot < self._cfg.share)
        if not len(chosen):
            return
        index = to_numpy(batch.index)[chosen]
        own, first, last = replay.episodes.find(replay, index)
        start = {"future": own, "final": last, "episode": first}[self._cfg.strategy]
        places = start + (position[chosen].astype(float) * (last + 1 - start)).astype(int)
        reached = replay.read_obs("next_obs", replay.episodes.index_at(replay, places))

        obs, next_obs = (replay.read_obs(name, index) for name in ("obs", "next_obs"))
        for rows in (obs, next_obs):
            self._fields.set_desired(rows, self._fields.read(reached, ACHIEVED))
        achieved, desired = (self._fields.read(next_obs, key) for key in (ACHIEVED, DESIRED))
        reward = self._reward(achieved, desired) + replay.read_array(REWARD_OFFSET, index)
        ends = replay.read_array(ENDS_ANYWAY, index)
        if self._terminated:
            ends = ends | (self._terminated(achieved, desired) != 0)

        columns = {"obs": obs, "next_obs": next_obs, "reward": reward, "discount": np.float32(replay.gamma) * ~ends}
        where = torch.as_tensor(chosen, device=replay.device)
        for name, values in columns.items():
            batch[name].index_copy_(0, where, torch.as_tensor(values, device=replay.device))
