"""Opens a vectorised env from a factory, and chooses where its envs step: in this process, or in how many workers."""

import contextlib
import functools
import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Iterator

import numpy as np

from ding_like.envs.factory import EnvFactory, StepCost
from ding_like.envs.independence import checksums
from ding_like.envs.vector.atari import AtariVecEnv, ale_settings, ale_vector_env
from ding_like.envs.vector.gym_vector import GymVecEnv
from ding_like.envs.vector.subproc import SubprocVecEnv, most_workers
from ding_like.envs.vector.sync import SyncVecEnv
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.envs.vector.watchdog import watched
from ding_like.utils.cores import usable_cores
from ding_like.utils.errors import UsageError
from ding_like.utils.log import warn_once

# An env with code of the user's may share state with their program. It leaves this process only if a step is slow.
_SLOW_STEP_SECONDS = 5e-4
_LEAST_WORKER_SECONDS = 4e-4  # of work in each step, which is a few times the cost of a round trip through a pipe
_SECONDS_TO_ACT = 2.5e-4  # about what it costs to act for a group of envs, and to note its step
_WAITING_SHARE = 0.25  # an env that computes for less of its step than this waits, for a clock or for a simulator
_PROBE_STEPS = 5
_PROBE_SECONDS = 0.05  # three ticks of Windows' clock of CPU time, which cannot tell less from waiting
_REPLAY_STEPS, _REPLAY_SECONDS = 1000, 1  # whichever is less: a whole episode of most envs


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
    overlap: bool = False,
) -> Iterator[VecEnv]:
    """Open ``size`` envs as a ``VecEnv``, or ``factory.size`` envs if that is fixed.

    They step in this process with ``debug``, each in a subprocess with a ``context`` (a multiprocessing start method),
    and otherwise wherever is faster. ``overlap`` says that this process has other work while they step.
    A step or reset that takes over ``timeout`` seconds raises ``TimeoutError``.

    With ``keep_infos``, each step returns the env's whole ``info``, less the entries that a subprocess cannot pickle.
    Without it, only the entries that the library reads are sure to be there, which is faster.
    """
    if factory.size and context:
        factory.remark_on_fixed_size()
    if factory.is_vector:
        with factory.vector(render=render) as vector:
            envs: VecEnv = GymVecEnv(vector, factory.frame_space, factory.env_spaces, keep_infos)
            with watched(envs, timeout) as watched_envs:
                yield watched_envs
        return
    size = factory.size or size
    stays = debug or factory.is_instance or factory.follows
    workers = 0 if stays else size if context else _worker_count(factory, size, timeout, overlap)
    if workers > most_workers():
        raise UsageError(
            f"context={context!r} would start {size:,} processes, but the memory and the limit of open files allow "
            f"{most_workers():,} at most. Use fewer envs, or leave context out."
        )
    make = functools.partial(factory.make, render=render)
    if workers:
        cost = None if context else factory.step_cost
        is_quick = cost is not None and not (cost.waits or factory.runs_users_code or overlap)
        method = context or _default_method(factory)
        envs = SubprocVecEnv(
            make, size, factory.env_spaces, method, workers, keep_infos=keep_infos, first_is_local=is_quick
        )
        if cost and not is_quick and workers > 1 and cost.seconds * size / workers >= workers * _SECONDS_TO_ACT:
            envs.groups = envs.worker_rows
    else:
        envs = SyncVecEnv(make, size, factory.env_spaces)
    with envs, watched(envs, timeout) as watched_envs:
        yield watched_envs


def open_atari(factory: EnvFactory, size: int, keep_infos: bool, overlap: bool = False) -> VecEnv | None:
    """``size`` games in ale-py's vector env, for rollouts. None unless the factory makes a plain game by its id."""
    is_plain = factory.is_atari and factory.is_by_id and factory.env_spaces.actions.kind == "discrete"
    if not is_plain or (settings := ale_settings(factory.spec)) is None:
        return None
    vector = ale_vector_env(settings, size, overlap)
    return AtariVecEnv(vector, factory.frame_space, factory.env_spaces, keep_infos, fires=factory.needs_fire)


def _default_method(factory: EnvFactory) -> str:
    torch = sys.modules.get("torch")
    if factory.runs_users_code and torch and torch.cuda.is_initialized():  # a fork could not use the GPU
        return "spawn"
    return multiprocessing.get_all_start_methods()[0]


def _worker_count(factory: EnvFactory, size: int, timeout: float, overlap: bool) -> int:
    """The number of workers that step the envs fastest, or 0 if this process does or must."""
    if (size == 1 and not overlap) or multiprocessing.current_process().daemon:
        return 0
    cost = factory.step_cost = factory.step_cost or _measure_step(factory, timeout)
    if cost.seconds < _SLOW_STEP_SECONDS and factory.runs_users_code:
        return 0
    if cost.waits:
        workers = min(size, most_workers())
    else:
        workers = min(size, usable_cores() - overlap, int(cost.seconds * size / _LEAST_WORKER_SECONDS))
    if workers < (1 if overlap else 2):
        return 0
    method = _default_method(factory)
    if method != "fork" and (fault := _fault_in_a_worker(factory, method, cost, timeout)):
        warn_once(
            f"The envs of {factory.name} step in this process, since {fault}. That is slower. A worker imports your "
            "modules afresh, so set what they need in the function that makes the env."
        )
        return 0
    return workers


def _fault_in_a_worker(factory: EnvFactory, method: str, cost: StepCost, timeout: float) -> str | None:
    """Only a fork is sure to see the program as it is now. Any other worker must repeat what a spare env does here."""
    steps = max(int(min(_REPLAY_SECONDS / cost.seconds, _REPLAY_STEPS)), _PROBE_STEPS)
    with open_vec_env(factory, 1, debug=True, timeout=timeout) as envs:
        here = list(checksums(envs, factory.env_spaces, steps, 0, 0))
    try:
        with open_vec_env(factory, 1, method, timeout=timeout) as envs:
            there = list(checksums(envs, factory.env_spaces, steps, 0, 0))
    except Exception as error:  # the same steps have just worked here
        return f"they fail in a worker ({type(error).__name__})"
    return None if here == there else "they give other steps in a worker"


def _measure_step(factory: EnvFactory, timeout: float) -> StepCost:
    """A throwaway env is timed, so that measuring cannot change any result."""
    seconds: list[float] = []
    busy_seconds: list[float] = []
    with open_vec_env(factory, 1, debug=True, timeout=timeout) as envs:
        obs = envs.reset([0])
        while sum(seconds) < _PROBE_SECONDS:
            if len(seconds) >= _PROBE_STEPS and statistics.median(seconds) < _SLOW_STEP_SECONDS:
                break
            actions = factory.env_spaces.random_actions(obs, np.random.default_rng(0))
            start = time.perf_counter()
            busy_start = time.process_time()
            steps = envs.step(actions, [0])
            busy_seconds.append(time.process_time() - busy_start)
            seconds.append(time.perf_counter() - start)
            obs = envs.reset([None]) if steps.terminated[0] or steps.truncated[0] else steps.obs
    median = statistics.median(seconds)
    waits = median >= _SLOW_STEP_SECONDS and sum(busy_seconds) < _WAITING_SHARE * median * len(seconds)
    return StepCost(median, waits)
