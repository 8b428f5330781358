"""Vectorised envs that make each env after the first only when it is first reset, as evaluation may never need all."""

import functools
from collections.abc import Sequence
from typing import Any

from ding_like.envs.vector.subproc import SubprocVecEnv, Worker
from ding_like.envs.vector.vec_env import Make, SyncVecEnv


class LazySyncVecEnv(SyncVecEnv):
    """``SyncVecEnv`` that makes its envs on demand. ``envs`` holds those made so far."""

    def __init__(self, make: Make, size: int) -> None:
        super().__init__(make, 1)
        self.size = size
        self._make = make

    def open_for(self, which: Sequence[int]) -> None:
        for index in range(len(self.envs), max(which, default=0) + 1):
            self.envs.append(self._make(index))
            self.callback(self.envs[index].close)

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        if len(self.envs) < self.size:
            self.open_for(which)
        return super().reset(which, seeds)


class LazySubprocVecEnv(SubprocVecEnv):
    """``SubprocVecEnv`` that starts its workers on demand."""

    def __init__(self, make: Make, size: int, method: str, keep_infos: bool = False) -> None:
        super().__init__(make, 1, method, keep_infos)
        self.size = size
        self._make = make
        self._method = method

    def open_for(self, which: Sequence[int]) -> None:
        for index in range(len(self._workers), max(which, default=0) + 1):
            self._workers.append(Worker(functools.partial(self._make, index), self._method))
            self.callback(self._workers[index].close)

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        self.open_for(which)
        return super().reset(which, seeds)

    def __exit__(self, *error: object) -> None:
        for worker in self._workers:  # all are asked before any is waited for, so that stuck ones share one timeout
            worker.request_close()
        super().__exit__(*error)
