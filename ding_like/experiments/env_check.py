"""Checks, by playing it, that an env is in another process what it is in the caller's."""

import math
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from ding_like.envs.factory import EnvFactory
from ding_like.envs.opening import open_vec_env
from ding_like.experiments.job import Job
from ding_like.experiments.processes import TICK, local_events
from ding_like.utils.arrays import to_numpy
from ding_like.utils.errors import UsageError
from ding_like.utils.forking import can_fork
from ding_like.utils.seeding import seeded_process_state

_STEPS = 1000  # a whole episode of most envs, and many of a short one
_SECONDS = 1.0  # after which a slow env has played enough
_COLUMNS = ("observation", "reward", "end of the episode")


def examine(job: Job, may_fork: bool) -> str | np.ndarray | None:
    """None if a fork can run the env, else the steps that a new process must repeat, else why only this one can."""
    with seeded_process_state(torch.device("cpu"), False, 0):
        began = time.monotonic()
        factory = EnvFactory(job.env, job.cfg.get("env"))
        if factory.is_instance:
            return f"{factory.name} is one instance, which is never copied"
        patience = 5 + 10 * (time.monotonic() - began)
        if may_fork and can_fork() and (not factory.runs_users_code or _steps_in_a_fork(factory, patience)):
            return None
    played = _play(factory, _STEPS, _SECONDS)
    if _difference(played, _play(factory, len(played))):
        return f"{factory.name} gives other steps for the same seed and actions, so no other process can be checked"
    return played


def _steps_in_a_fork(factory: EnvFactory, seconds: float) -> bool:
    """An env that needs one of the caller's threads hangs in a fork, and one that needs its connections fails."""
    deadline = time.monotonic() + seconds
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(local_events(lambda *_: {"steps": len(_play(factory, 10))}, Path(scratch))) as events,
    ):
        while not (event := next(events)) and time.monotonic() < deadline:
            time.sleep(TICK)
    return event is not None and "error" not in event[1]


def check_replay(job: Job, played: np.ndarray) -> None:
    factory = EnvFactory(job.env, job.cfg.get("env"))
    if difference := _difference(played, _play(factory, len(played))):
        raise UsageError(
            f"{factory.name} is another env in a new process: {difference}. That process imports your modules afresh, "
            "without what the program has since set in them or in their classes. Set that in the function that makes "
            "the env, or pass an instance, on which the runs take turns in your own process."
        )


def _play(factory: EnvFactory, steps: int, seconds: float = math.inf) -> np.ndarray:
    """A row of ``_COLUMNS`` for each step of seeded random play. An observation counts as a weighted sum."""
    rng = np.random.default_rng(0)
    rows: list[tuple[float, float, int]] = []
    with seeded_process_state(torch.device("cpu"), False, 0), open_vec_env(factory, 1, debug=True) as envs:
        obs = to_numpy(envs.reset([0]))
        weights = 1 + rng.random(obs.size)
        deadline = time.monotonic() + seconds
        while len(rows) < steps and (not rows or time.monotonic() < deadline):
            step = envs.step(factory.env_spaces.random_actions(obs, rng), [0])
            end = int(step.terminated[0]) + 2 * int(step.truncated[0])
            rows.append((weights @ step.next_obs.ravel(), step.reward[0], end))
            obs = to_numpy(envs.reset([len(rows)])) if end else step.next_obs
    return np.array(rows)


def _difference(first: np.ndarray, second: np.ndarray) -> str | None:
    """The first one beyond rounding, in which the CPUs of a cluster may differ."""
    for step, column in np.argwhere(~np.isclose(first, second, equal_nan=True))[:1]:
        return f"for the same seed and actions, the {_COLUMNS[column]} differs at step {step + 1}"
    return None
