"""Chooses how a source's envs are stepped together."""

import contextlib
import functools
import math
import multiprocessing
import statistics
import time
from collections.abc import Iterator

import cloudpickle

from ding_like.envs.factory import EnvFactory
from ding_like.envs.vector.gym_vector import GymVecEnv
from ding_like.envs.vector.vec_env import SubprocVecEnv, SyncVecEnv, VecEnv
from ding_like.envs.vector.watchdog import watched
from ding_like.envs.wrappers.packing import packed, stacked
from ding_like.utils.errors import UsageError

_WORTH_A_PROCESS = 5e-4  # seconds a step; a trip through a pipe and back costs about a fifth of this
_PROBE_STEPS, _PROBE_SECONDS = 5, 0.05


def check_context(context: str | None) -> None:
    if context not in (None, *(methods := multiprocessing.get_all_start_methods())):
        raise UsageError(f"context must be None or one of {', '.join(methods)}, not {context!r}.")


@contextlib.contextmanager
def open_vec_env(
    source: EnvFactory,
    size: int,
    context: str | None = None,
    debug: bool = False,
    *,
    render: bool = False,
    timeout: float = math.inf,
) -> Iterator[VecEnv]:
    """In-process with ``debug``, in subprocesses with a ``context``, and otherwise whichever is faster.

    A source with a size of its own gives a group of that size.
    """
    if source.size and context and not debug:
        raise UsageError(f"context={context!r} needs single envs that can be copied, which {source.name} is not.")
    if source.is_vector:
        frames, env_spaces = source.env_spaces.frames, source.env_spaces
        with source.vector(render=render) as vector:
            group: VecEnv = GymVecEnv(
                vector, env_spaces, lambda env: packed(stacked(env, frames), env_spaces), source.is_single_instance
            )
            with watched(group, timeout) as group:
                yield group
        return
    size = source.size or size
    if context is None and not debug and size > 1:
        context = _faster_context(source, timeout)
    make = functools.partial(source.make, render=render)
    group = SyncVecEnv(make, size) if debug or context is None else SubprocVecEnv(make, size, context)
    with group, watched(group, timeout) as group:
        yield group


def _faster_context(source: EnvFactory, timeout: float) -> str | None:
    if source.step_seconds is None:
        source.step_seconds = _time_steps(source, timeout)
    if source.step_seconds < _WORTH_A_PROCESS or multiprocessing.current_process().daemon:
        return None
    method = multiprocessing.get_all_start_methods()[0]  # the platform's default
    if method != "fork":
        try:
            cloudpickle.dumps(source)
        except Exception:
            return None
    return method


def _time_steps(source: EnvFactory, timeout: float) -> float:
    """Timed on a copy that is thrown away, so that the choice cannot change any result."""
    seconds: list[float] = []
    with open_vec_env(source, 1, debug=True, timeout=timeout) as group:
        (obs,) = group.reset([0], [0])
        while len(seconds) < _PROBE_STEPS and sum(seconds) < _PROBE_SECONDS:
            action, start = source.env_spaces.any_action(obs), time.perf_counter()
            obs, _, terminated, truncated, _ = group.step([0], [action])[0]
            seconds.append(time.perf_counter() - start)
            if terminated or truncated:
                (obs,) = group.reset([0], [None])
    return statistics.median(seconds)
