"""Many envs stepped together, in this process or in one process each. None resets by itself."""

import contextlib
import functools
import multiprocessing
import statistics
import time
from collections.abc import Sequence
from typing import Any, Self

import cloudpickle

from ding_like.envs.source import EnvSource
from ding_like.envs.workers import Worker

_WORTH_A_PROCESS = 5e-4  # seconds a step; a trip through a pipe and back costs about a fifth of this
_PROBE_STEPS, _PROBE_SECONDS = 5, 0.05


class EnvGroup:
    """Both methods take the indices of the envs to move, and give one result for each."""

    size: int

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._members.close()


class LocalGroup(EnvGroup):
    def __init__(self, source: EnvSource, size: int, *, render: bool = False) -> None:
        self.envs = self._open(size, functools.partial(source.make, render=render))

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        return [self.envs[index].reset(seed=seed)[0] for index, seed in zip(which, seeds, strict=True)]

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        envs = self.envs
        return [envs[index].step(action) for index, action in zip(which, actions, strict=True)]


class ProcessGroup(EnvGroup):
    def __init__(self, source: EnvSource, size: int, method: str) -> None:
        self._workers = self._open(size, lambda index: Worker(functools.partial(source.make, index), method))

    def _ask(self, command: str, which: Sequence[int], values: Sequence[Any]) -> list[Any]:
        for index, value in zip(which, values, strict=True):
            self._workers[index].send(command, value)
        return [self._workers[index].receive() for index in which]

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        return [obs for obs, _ in self._ask("reset", which, seeds)]

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        return self._ask("step", which, actions)


def check_context(context: str | None) -> None:
    if context not in (None, *(methods := multiprocessing.get_all_start_methods())):
        raise ValueError(f"context must be None or one of {', '.join(methods)}, not {context!r}.")


def open_group(source: EnvSource, size: int, context: str | None = None, debug: bool = False) -> EnvGroup:
    """In-process with ``debug``, in subprocesses with a ``context``, and otherwise whichever is faster."""
    if context is None and not debug and size > 1:
        context = _faster_context(source)
    return LocalGroup(source, size) if debug or context is None else ProcessGroup(source, size, context)


def _faster_context(source: EnvSource) -> str | None:
    if source.step_seconds is None:
        source.step_seconds = _time_steps(source)
    if source.step_seconds < _WORTH_A_PROCESS or multiprocessing.current_process().daemon:
        return None
    method = multiprocessing.get_all_start_methods()[0]  # the platform's default
    if method != "fork":
        try:
            cloudpickle.dumps(source)
        except Exception:
            return None
    return method


def _time_steps(source: EnvSource) -> float:
    """Timed on a copy that is thrown away, so that the choice cannot change any result."""
    seconds: list[float] = []
    with contextlib.closing(source.make()) as env:
        env.reset(seed=0)
        while len(seconds) < _PROBE_STEPS and sum(seconds) < _PROBE_SECONDS:
            action, start = env.action_space.sample(), time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            seconds.append(time.perf_counter() - start)
            if terminated or truncated:
                env.reset()
    return statistics.median(seconds)
