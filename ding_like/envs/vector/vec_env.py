"""The ``VecEnv`` base class, and the vectorised env that steps its copies in this process."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium as gym

from ding_like.envs.requests import EnvRequest

# The info key that marks a step result as no transition. Some vector envs spend a step on each reset: `reset` then
# repeats the last observation, and the next `step` returns the new episode's first one, with this key in its info.
NO_STEP = "no_step"

Make = Callable[[int], gym.Env]  # makes the env with a given index


class VecEnv:
    """Base class of vectorised envs. As a context manager, it closes its envs on exit.

    ``reset`` and ``step`` act only on the envs whose indices are in ``which``, and return one result for each. The
    caller resets an env whose episode has ended.
    """

    size: int
    envs: list[gym.Env]  # only set if the envs live in this process

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        """Start new episodes, and return their first observations."""
        raise NotImplementedError

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        """Return Gymnasium's ``(obs, reward, terminated, truncated, info)`` for each env."""
        raise NotImplementedError

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        """Send each env its request, and return their results."""
        raise NotImplementedError

    def open_for(self, which: Sequence[int]) -> None:
        """Make any of these envs that do not exist yet."""

    def _open(self, size: int, make: Any) -> list[Any]:
        """Make ``size`` envs or workers that are closed on exit. If one fails, the earlier ones are closed now."""
        self.size = size
        with contextlib.ExitStack() as stack:
            members = [stack.enter_context(contextlib.closing(make(index))) for index in range(size)]
            self._exit_stack = stack.pop_all()
        return members

    def callback(self, close: Callable[[], Any]) -> None:
        """Register a function to call on exit, before the envs are closed."""
        self._exit_stack.callback(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._exit_stack.close()


class SyncVecEnv(VecEnv):
    """Vectorised env that steps its copies one after another in this process."""

    def __init__(self, make: Make, size: int) -> None:
        self.envs = self._open(size, make)

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        return [self.envs[index].reset(seed=seed)[0] for index, seed in zip(which, seeds, strict=True)]

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        envs = self.envs
        return [envs[index].step(action) for index, action in zip(which, actions, strict=True)]

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        self.open_for(range(self.size))
        return [request.send_to(env) for request, env in zip(requests, self.envs, strict=True)]
