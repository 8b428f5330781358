"""Many envs stepped together, in this process or in one process each."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium as gym

from ding_like.envs.vector.subproc import Worker

# The info key of a result that is no transition. Some vector envs spend a step on each reset: ``reset`` then
# repeats the last observation, and the next ``step`` brings the first one, under this key.
NO_STEP = "no_step"

Make = Callable[[int], gym.Env]


class VecEnv:
    """Both methods take the indices of the envs to move, and give one result for each."""

    size: int
    envs: list[gym.Env]  # where they live in this process

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        """First observations."""
        raise NotImplementedError

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        """Gymnasium's ``(obs, reward, terminated, truncated, info)``."""
        raise NotImplementedError

    def _open(self, size: int, make: Any) -> list[Any]:
        self.size = size
        with contextlib.ExitStack() as stack:
            members = [stack.enter_context(contextlib.closing(make(index))) for index in range(size)]
            self._members = stack.pop_all()
        return members

    def callback(self, close: Callable[[], Any]) -> None:
        """Have something else closed with the group."""
        self._members.callback(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._members.close()


class SyncVecEnv(VecEnv):
    def __init__(self, make: Make, size: int) -> None:
        self.envs = self._open(size, make)

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        return [self.envs[index].reset(seed=seed)[0] for index, seed in zip(which, seeds, strict=True)]

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        envs = self.envs
        return [envs[index].step(action) for index, action in zip(which, actions, strict=True)]


class SubprocVecEnv(VecEnv):
    def __init__(self, make: Make, size: int, method: str) -> None:
        self._workers = self._open(size, lambda index: Worker(functools.partial(make, index), method))
        for worker in self._workers:
            self.callback(worker.dismiss)  # all at once, so that those that are stuck share one wait

    def kill(self) -> None:
        for worker in self._workers:
            worker.kill()

    def _ask(self, command: str, which: Sequence[int], values: Sequence[Any]) -> list[Any]:
        for index, value in zip(which, values, strict=True):
            self._workers[index].send(command, value)
        return [self._workers[index].receive() for index in which]

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        return [obs for obs, _ in self._ask("reset", which, seeds)]

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        return self._ask("step", which, actions)
