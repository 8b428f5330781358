"""The adapter from single envs to ``VecEnv``, which steps them one after another in this process."""

import copy
import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.layers import layers
from ding_like.envs.requests import EnvRequest
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.vector.vec_env import Steps, VecEnv
from ding_like.envs.wrappers.atari import LIFE_LOST
from ding_like.envs.wrappers.compat import PrivateRandomness, PythonRandomState

Make = Callable[[int], gym.Env]  # makes the env with a given index


@functools.cache
def _no_ends(size: int) -> np.ndarray:
    """Flags that most steps share, and that so cannot be written to."""
    return np.broadcast_to(False, size)


class SyncVecEnv(VecEnv):
    """Vectorised env of single envs in this process. ``envs`` holds those that are made so far."""

    def __init__(self, make: Make, size: int, env_spaces: EnvSpaces) -> None:
        super().__init__(size)
        self._make = make
        self._observations = env_spaces.observations
        self._unbatch = env_spaces.actions.unbatch
        self.envs = []
        # Callbacks and models would else draw from the stream of whichever env was stepped last in this process.
        self._keeping_random: AbstractContextManager[None] = nullcontext()
        self.open_first(1)

    def open_first(self, count: int) -> None:
        for index in range(len(self.envs), count):
            self.envs.append(self._make(index))
            self.callback(self.envs[index].close)
            if any(isinstance(layer, PrivateRandomness) for layer in layers(self.envs[index])):
                self._keeping_random = PythonRandomState()

    def reset(self, seeds: Sequence[int | None]) -> np.ndarray:
        self.open_first(len(seeds))
        with self._keeping_random:
            obs = [env.reset(seed=seed)[0] for env, seed in zip(self.envs, seeds, strict=False)]
        return self._observations.first(obs)

    def step(self, actions: Any, which: Sequence[int]) -> Steps:
        return self._step(actions, [self.envs[index] for index in which])

    def step_wait(self) -> Steps:
        steps = self._step(self._actions, self.envs)
        if steps.may_have_ended:
            ended = (steps.terminated | steps.truncated).nonzero()[0].tolist()
            steps.infos = infos = list(steps.infos)
            for index in ended:
                infos[index] = copy.copy(infos[index])  # a reset may write into it
            steps.obs = steps.next_obs.copy()
            with self._keeping_random:
                steps.obs[ended] = self._observations.batch([self.envs[index].reset(seed=None)[0] for index in ended])
        return steps

    def _step(self, actions: Any, envs: list[gym.Env]) -> Steps:
        with self._keeping_random:
            results = [env.step(action) for env, action in zip(envs, self._unbatch(actions), strict=True)]
        obs, reward, terminated, truncated, infos = zip(*results, strict=True)
        next_obs = self._observations.batch(obs)
        no_ends = _no_ends(len(envs))
        steps = Steps(next_obs, np.array(reward, np.float64), no_ends, no_ends, next_obs, infos, may_have_ended=False)
        if any(terminated) or any(truncated):
            steps.terminated, steps.truncated = np.array((terminated, truncated), bool)
            steps.may_have_ended = True
        if any(infos) and any(lost := [info.get(LIFE_LOST, False) for info in infos]):
            steps.life_lost = np.array(lost, bool)
        return steps

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        self.open_first(self.size)
        return [request.send_to(env) for request, env in zip(requests, self.envs, strict=True)]
