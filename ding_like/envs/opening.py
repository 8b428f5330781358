"""Opens a vectorised env from a factory, choosing between in-process and subprocess stepping."""

import contextlib
import functools
import math
import multiprocessing
import statistics
import time
from collections.abc import Iterator

import cloudpickle
import gymnasium as gym

from ding_like.envs.factory import EnvFactory
from ding_like.envs.vector.gym_vector import GymVecEnv
from ding_like.envs.vector.lazy import LazySubprocVecEnv, LazySyncVecEnv
from ding_like.envs.vector.subproc import most_workers
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.envs.vector.watchdog import watched
from ding_like.envs.wrappers.packing import packed, stacked
from ding_like.utils.errors import UsageError
from ding_like.utils.log import warn_once

_SLOW_STEP_SECONDS = 5e-4  # a slower env gets a subprocess; a round trip through a pipe costs about a fifth of this
_PROBE_STEPS = 5
_PROBE_SECONDS = 0.05


def check_context(context: str | None) -> None:
    methods = multiprocessing.get_all_start_methods()
    if context not in (None, *methods):
        raise UsageError(f"context must be None or one of {', '.join(methods)}, not {context!r}.")


@contextlib.contextmanager
def open_vec_env(
    factory: EnvFactory,
    size: int,
    context: str | None = None,
    debug: bool = False,
    *,
    render: bool = False,
    timeout: float = math.inf,
    keep_infos: bool = False,
) -> Iterator[VecEnv]:
    """Open ``size`` envs as a ``VecEnv``, or ``factory.size`` envs if that is fixed.

    They step in this process with ``debug``, in subprocesses with a ``context`` (a multiprocessing start method), and
    otherwise wherever is faster. A step or reset that takes over ``timeout`` seconds raises ``TimeoutError``.

    With ``keep_infos``, each step returns the env's whole ``info``, less the entries that a subprocess cannot pickle.
    Without it, only the entries that the library reads are sure to be there, which is faster.
    """
    if context and factory.statistics and factory.copy_error and not factory.is_vector:
        warn_once(f"context={context!r} has no effect, since {factory.name} must keep one set of statistics.")
        context = None
    if factory.size and context and not debug:
        why = f" ({factory.copy_error})" if factory.copy_error else ""
        raise UsageError(f"context={context!r} needs single envs that can be copied, which {factory.name} is not{why}.")
    if factory.is_vector:
        env_spaces = factory.env_spaces

        def wrap_fn(env: gym.Env) -> gym.Env:
            return packed(stacked(env, env_spaces.frames), env_spaces)

        with factory.vector(render=render) as vector:
            envs: VecEnv = GymVecEnv(vector, env_spaces, wrap_fn, keep_infos)
            with watched(envs, timeout) as watched_envs:
                yield watched_envs
        return
    size = factory.size or size
    if context and not debug and size > most_workers():
        raise UsageError(
            f"context={context!r} would start {size:,} processes, but the memory and the limit of open files allow "
            f"{most_workers():,} at most. Use fewer envs, or leave context out."
        )
    if context is None and not debug and 1 < size <= most_workers() and not factory.follows:
        context = _faster_context(factory, timeout)
    make = functools.partial(factory.make, render=render)
    if debug or context is None:
        envs = LazySyncVecEnv(make, size)
    else:
        factory.drop_spares()
        envs = LazySubprocVecEnv(make, size, context, keep_infos)
    with envs, watched(envs, timeout) as watched_envs:
        yield watched_envs


def _faster_context(factory: EnvFactory, timeout: float) -> str | None:
    """The start method for subprocesses, or None if they would be slower or cannot be used."""
    if factory.step_seconds is None:
        factory.step_seconds = _time_steps(factory, timeout)
    if factory.step_seconds < _SLOW_STEP_SECONDS or multiprocessing.current_process().daemon:
        return None
    method = multiprocessing.get_all_start_methods()[0]  # the platform's default
    if method != "fork":
        try:
            cloudpickle.dumps(factory)
        except Exception:
            return None
    return method


def _time_steps(factory: EnvFactory, timeout: float) -> float:
    """The median seconds per step. A throwaway copy is timed, so that measuring cannot change any result."""
    seconds: list[float] = []
    with open_vec_env(factory.for_trial(), 1, debug=True, timeout=timeout) as envs:
        (obs,) = envs.reset([0], [0])
        while len(seconds) < _PROBE_STEPS and sum(seconds) < _PROBE_SECONDS:
            action = factory.env_spaces.any_action(obs)
            start = time.perf_counter()
            obs, _, terminated, truncated, _ = envs.step([0], [action])[0]
            seconds.append(time.perf_counter() - start)
            if terminated or truncated:
                (obs,) = envs.reset([0], [None])
    return statistics.median(seconds)
