"""Checks, by playing it, that an env is in another process what it is in the caller's."""

import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch

from ding_like.envs.factory import EnvFactory
from ding_like.envs.independence import checking_once
from ding_like.experiments.job import Job
from ding_like.experiments.probe import COLUMNS, play
from ding_like.experiments.processes import TICK, local_events
from ding_like.utils.errors import UsageError
from ding_like.utils.forking import can_fork
from ding_like.utils.seeding import seeded_process_state

_PATIENCE = 5, 10  # with a fork: seconds, and a multiple of what the env has taken here
seeded = seeded_process_state(torch.device("cpu"), False, 0)  # as a decorator: a constructor may draw random numbers


@contextmanager
def experiment_scope() -> Iterator[None]:
    """For a whole call: each env is checked once, and the user's global generators are left as they were."""
    # Runs seed themselves. What else draws, such as Ray for its ports, must not draw alike in two programs.
    with checking_once(), seeded_process_state(torch.device("cpu"), True, secrets.randbits(32)):
        yield


@seeded
def examine(job: Job, may_fork: bool) -> str | np.ndarray | None:
    """None if a fork can run the env, else the steps that a new process must repeat, else why only this one can."""
    began = time.monotonic()
    factory = job.env_factory()
    if factory.is_instance:
        return f"{factory.name} is one instance, which is never copied"
    patience = _PATIENCE[0] + _PATIENCE[1] * (time.monotonic() - began)
    if may_fork and can_fork() and (not factory.runs_users_code or _steps_in_a_fork(factory, patience)):
        return None
    played = seeded(play)(factory, steps=1000, seconds=1)  # a whole episode of most envs
    if _difference(factory, played):
        return f"{factory.name} gives other steps for the same seed and actions, so no other process can be checked"
    return played


def _steps_in_a_fork(factory: EnvFactory, seconds: float) -> bool:
    """An env that needs one of the caller's threads hangs in a fork, and one that needs its connections fails."""
    deadline = time.monotonic() + seconds
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(local_events(lambda *_: {"steps": len(play(factory, 10))}, Path(scratch))) as events,
    ):
        while not (event := next(events)) and time.monotonic() < deadline:
            time.sleep(TICK)
    return event is not None and "error" not in event[1]


def check_replay(job: Job, played: np.ndarray) -> None:
    if difference := _difference(factory := job.env_factory(), played):
        raise UsageError(
            f"{factory.name} is another env in a new process: {difference}. That process imports your modules afresh, "
            "without what the program has since set in them or in their classes. Set that in the function that makes "
            "the env, or pass an instance, on which the runs take turns in your own process."
        )


@seeded
def _difference(factory: EnvFactory, played: np.ndarray) -> str | None:
    """The first in a replay. Rounding does not count, since the CPUs of a cluster may differ in it."""
    is_same = np.isclose(play(factory, len(played)), played, equal_nan=True)
    for step, column in np.argwhere(~is_same[:, : len(COLUMNS)])[:1]:
        return f"for the same seed and actions, the {COLUMNS[column]} differs at step {step + 1}"
    return None
