"""The adapter from single envs to ``VecEnv``, which steps them one after another in this process."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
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


class SyncVecEnv(VecEnv):
    """Vectorised env of single envs in this process. ``envs`` holds those that are made so far."""

    def __init__(self, make: Make, size: int, env_spaces: EnvSpaces) -> None:
        super().__init__(size)
        self._make = make
        self._observations = env_spaces.observations
        self._unbatch = env_spaces.actions.unbatch
        self._no_ends = np.broadcast_to(False, size)  # flags that most steps share, and that cannot be written to
        self._all = range(size)
        self.envs = []
        # Callbacks and models would else draw from the stream of whichever env was stepped last in this process.
        self._outer_random: PythonRandomState | None = None
        self.open_first(1)

    def open_first(self, count: int) -> None:
        for index in range(len(self.envs), count):
            self.envs.append(self._make(index))
            self.callback(self.envs[index].close)
            if any(isinstance(layer, PrivateRandomness) for layer in layers(self.envs[index])):
                self._outer_random = PythonRandomState()

    def reset(self, seeds: Sequence[int | None]) -> np.ndarray:
        self.open_first(len(seeds))
        with self._outer_random or nullcontext():
            obs = [env.reset(seed=seed)[0] for env, seed in zip(self.envs, seeds, strict=False)]
        return self._observations.first(obs)

    def step(self, actions: Any, which: Sequence[int]) -> Steps:
        if self._outer_random is None:  # even an empty `with` shows in the steps a second of one quick env
            return self._step(actions, which, False)
        with self._outer_random:
            return self._step(actions, which, False)

    def step_wait(self) -> Steps:
        if self._outer_random is None:
            return self._step(self._actions, self._all, True)
        with self._outer_random:
            return self._step(self._actions, self._all, True)

    def _step(self, actions: Any, which: Sequence[int], restarts: bool) -> Steps:
        size = len(which)
        no_ends = self._no_ends if size == self.size else self._no_ends[:size]
        next_obs = np.empty((size, *self._observations.shape), self._observations.dtype)
        reward = np.empty(size)
        infos: list[Any] = []
        steps = Steps(next_obs, reward, no_ends, no_ends, next_obs, infos, None, None, None, False)
        ended = []
        for row, action in enumerate(self._unbatch(actions)):
            next_obs[row], reward[row], terminated, truncated, info = self.envs[which[row]].step(action)
            infos.append(info)
            if terminated or truncated:
                if not ended:
                    steps.terminated, steps.truncated = np.zeros((2, size), bool)
                    steps.may_have_ended = True
                steps.terminated[row], steps.truncated[row] = terminated, truncated
                ended.append(row)
        if any(infos) and any(lost := [info.get(LIFE_LOST, False) for info in infos]):
            steps.life_lost = np.array(lost, bool)
        if ended and restarts:
            steps.obs = next_obs.copy()
            for row in ended:
                infos[row] = copy.copy(infos[row])  # a reset may write into it
                steps.obs[row] = self.envs[row].reset(seed=None)[0]
        return steps

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        self.open_first(self.size)
        return [request.send_to(env) for request, env in zip(requests, self.envs, strict=True)]
