"""Acting during training, where the same small batch comes again and again, and so can be compiled."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.learn.compilation import ACTIONS_BEFORE_COMPILING, Compilation
from ding_like.policy.base.policy import Policy


class CompiledAct:
    """``policy.act`` for up to ``size`` observations, compiled when that pays. Without a generator it is greedy."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int, generator: Generator | None = None) -> None:
        self.generator = generator
        self._policy = policy
        self._compilation = compilation
        observations = policy.preprocessor.observations
        # Networks read float32 anyway, and pixels are left as bytes.
        self._obs = np.zeros((size, *observations.shape), np.uint8 if observations.dtype == np.uint8 else np.float32)
        obs = torch.from_numpy(self._obs)

        @torch.no_grad()
        def act() -> Sequence[Tensor]:
            return [policy.act_on_tensor(obs, generator)]

        self._act = compilation.of(act, ACTIONS_BEFORE_COMPILING)

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        if not (self._compilation.wanted and self._policy.device.type == "cpu"):
            return self._policy.act(obs, self.generator)
        self._policy.update_schedules()
        self._obs[: len(obs)] = obs  # the other rows keep older observations, whose actions are dropped
        return self._act()[0].numpy()[: len(obs)].copy()


class ExploringAct(CompiledAct):
    """The behaviour policy: explores in ``size`` envs, each of which keeps its row and its exploration noise."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int) -> None:
        policy.start_exploring(size)
        super().__init__(policy, compilation, size, policy.generator)

    def start_rollout(self) -> None:
        if self._policy.noise:
            self._policy.noise.start_rollout()

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        if self._policy.noise:
            self._policy.noise.start_step()
        return super().__call__(obs)
