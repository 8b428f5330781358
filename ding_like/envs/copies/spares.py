"""Keeps the envs that were made to test a user's factory, so that they serve as its first copies."""

import contextlib
import functools
import os
import random
import sys
import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.base_env import close_env
from ding_like.envs.copies.graph import ATOMS, own_names, used_by, walk
from ding_like.envs.layers import layers


def global_draws() -> tuple[Any, ...]:
    """A value that changes with each draw from a global generator."""
    torch = sys.modules.get("torch")
    return random.getstate(), repr(np.random.get_state(legacy=False)), torch and torch.get_rng_state().numpy().tobytes()


def _inputs(env_fn: Any, made: set[int]) -> int:
    """A hash of the variables that a factory can read, apart from those of the envs that it has ``made``."""

    def children(thing: Any) -> list[Any]:
        return [] if id(thing) in made or isinstance(thing, gym.Space) else used_by(thing)

    things = walk([env_fn], children)
    atoms = [repr(value) for thing in things for value in children(thing) if isinstance(value, ATOMS)]
    return hash((*atoms, *(hash(thing.tobytes()) for thing in things if isinstance(thing, np.ndarray))))


def reads_files(env_fn: Any) -> bool:
    """Whether a factory's code may read what no variable shows, so that its envs cannot be made ahead."""
    names = own_names(walk([env_fn], used_by))
    return any(name.startswith(("open", "load", "read", "environ", "getenv", "glob", "listdir")) for name in names)


def _close_all(envs: list[Any], process: int) -> None:
    while envs and os.getpid() == process:
        with contextlib.suppress(Exception):
            close_env(envs.pop())


class WithSpares:
    """A user's factory, which first hands out the untouched envs that it has already made.

    They are dropped if a variable that it reads has changed since, and they never leave this process.
    """

    def __init__(self, env_fn: Callable[[], Any], spares: list[Any]) -> None:
        self._env_fn = env_fn
        self.spares = spares
        self._made = {id(layer) for env in spares for layer in layers(env)}
        self._process = os.getpid()
        self.note_inputs()
        weakref.finalize(self, _close_all, spares, self._process)

    def note_inputs(self) -> None:
        self._inputs = _inputs(self._env_fn, self._made) if self.spares else None

    def drop_spares(self) -> None:
        _close_all(self.spares, self._process)

    def __call__(self) -> Any:
        if self.spares and self._inputs != _inputs(self._env_fn, self._made):
            self.drop_spares()
        return self.spares.pop(0) if self.spares and os.getpid() == self._process else self._env_fn()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self._env_fn,)
