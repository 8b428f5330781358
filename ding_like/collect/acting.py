"""Acting during training, where the same small batch comes again and again, and so can be compiled."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.learn.compilation import ACTIONS_BEFORE_COMPILING, Compilation
from ding_like.policy.base.policy import Policy
from ding_like.utils.errors import UsageError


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

        self._act = compilation.of(act, "exploration" if generator else "greedy acting", ACTIONS_BEFORE_COMPILING)
        # Compiled code takes whole batches. Eager code then does too, or the two would draw other random numbers.
        self._pads = compilation.pays and policy.device.type == "cpu"

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        policy = self._policy
        if not self._pads or getattr(policy.act, "__func__", None) is not Policy.act:  # the user's own must run
            return policy.act(obs, self.generator)
        self._obs[: len(obs)] = obs  # the other rows keep older observations, whose actions are dropped
        if not self._compilation.wanted:
            return policy.act(self._obs, self.generator)[: len(obs)].copy()
        policy.update_schedules()
        return self._act()[0].numpy()[: len(obs)].copy()


class ExploringAct(CompiledAct):
    """The behaviour policy: explores in ``size`` envs, each of which keeps its row and its exploration noise."""

    def __init__(self, policy: Policy, compilation: Compilation, size: int) -> None:
        policy.start_exploring(size)
        self._is_checked = False
        super().__init__(policy, compilation, size, policy.generator)

    def start_rollout(self) -> None:
        if self._policy.exploration_noise:
            self._policy.exploration_noise.start_rollout()

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        if self._policy.exploration_noise:
            self._policy.exploration_noise.start_step()
        action = super().__call__(obs)
        if not self._is_checked:
            self._check(obs, action)
        return action

    def _check(self, obs: np.ndarray, action: np.ndarray) -> None:
        """Once, so that a wrong ``explore`` of the user's is not blamed on the replay buffer or the env."""
        self._is_checked = True
        policy = self._policy
        name = f"{type(policy).__name__}.explore"
        if policy.action_kind == "continuous" and action.shape != (len(obs), policy.action_size):
            raise UsageError(f"{name} must give shape [B, {policy.action_size}], and not {action.shape}.")
        if policy.action_kind == "continuous" and policy.needs_bounded_actions and (np.abs(action) > 1).any():
            raise UsageError(f"{name} must give actions in [-1, 1], as the critic learns from them. Clamp them.")
