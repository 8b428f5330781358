"""Acting during training, where the same small batch comes again and again."""

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.learn.compilation import ACTIONS_BEFORE_COMPILING, Compilation
from ding_like.policy.base.policy import Policy


class CompiledAct:
    """``policy.act`` for up to ``size`` observations, compiled when that pays."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int, generator: Generator | None = None) -> None:
        self._policy, self._compilation, self.generator = policy, compilation, generator
        layout = policy.inputs.layout
        # Networks read float32 anyway, and pixels are left as bytes.
        self._obs = np.zeros((size, *layout.shape), np.uint8 if layout.dtype == np.uint8 else np.float32)
        obs = torch.from_numpy(self._obs)

        @torch.no_grad()
        def choose() -> list[Tensor]:
            return [policy.choose(obs, generator)]

        self._choose = compilation.of(choose, ACTIONS_BEFORE_COMPILING)

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        if not (self._compilation.wanted and self._policy.device.type == "cpu"):
            return self._policy.act(obs, self.generator)
        self._policy.follow_schedules()
        self._obs[: len(obs)] = obs  # the other rows keep older observations, whose actions are dropped
        return self._choose()[0].numpy()[: len(obs)].copy()


class ExploringAct(CompiledAct):
    """Acts as training does, for ``size`` envs that each keep their row."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int) -> None:
        policy.start_exploring(size)
        super().__init__(policy, compilation, size, policy.generator)

    def start_rollout(self) -> None:
        if self._policy.held_noise:
            self._policy.held_noise.start_rollout()

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        if self._policy.held_noise:
            self._policy.held_noise.start_step()
        return super().__call__(obs)
