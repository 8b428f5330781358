"""The adapter from single envs to ``VecEnv``, which steps them one after another in this process."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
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
        self._steps = self._blank_steps(size)  # which each step of all envs fills again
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
        if len(which) == self.size == 1:
            return self._step(actions, self.envs, self._steps)
        return self._step(actions, [self.envs[index] for index in which], self._blank_steps(len(which)))

    def step_wait(self) -> Steps:
        steps = self._step(self._actions, self.envs, self._steps)
        if steps.may_have_ended:
            steps.obs = steps.next_obs.copy()
            steps.infos = infos = list(steps.infos)
            with self._outer_random or nullcontext():
                for row in (steps.terminated | steps.truncated).nonzero()[0].tolist():
                    infos[row] = copy.copy(infos[row])  # a reset may write into it
                    steps.obs[row] = self.envs[row].reset(seed=None)[0]
        return steps

    def _blank_steps(self, size: int) -> Steps:
        obs = np.empty((size, *self._observations.shape), self._observations.dtype)
        no_ends = np.zeros(size, bool)
        return Steps(obs, np.empty(size), no_ends, no_ends, obs, [{}] * size, may_have_ended=False)

    def _step(self, actions: Any, envs: list[gym.Env], steps: Steps) -> Steps:
        """Fills the observations, rewards and infos of ``steps``. Flags, which are rare, are set in a copy."""
        infos: Any = steps.infos
        if self._outer_random:  # not by `with`, whose cost shows in the steps a second of one quick env
            self._outer_random.save()
        try:
            for row, action in enumerate(self._unbatch(actions)):
                steps.next_obs[row], steps.reward[row], terminated, truncated, infos[row] = envs[row].step(action)
                if terminated or truncated:
                    if not steps.may_have_ended:
                        flags = np.zeros((2, len(envs)), bool)
                        steps = Steps(steps.next_obs, steps.reward, flags[0], flags[1], steps.obs, infos)
                    steps.terminated[row], steps.truncated[row] = terminated, truncated
        finally:
            if self._outer_random:
                self._outer_random.restore()
        if any(infos) and any(lost := [info.get(LIFE_LOST, False) for info in infos]):
            return replace(steps, life_lost=np.array(lost, bool))
        return steps

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        self.open_first(self.size)
        return [request.send_to(env) for request, env in zip(requests, self.envs, strict=True)]
