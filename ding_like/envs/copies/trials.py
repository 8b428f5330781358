"""Trials of a few steps, for what cannot be known about copies from looking at an env."""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.base_env import as_gymnasium
from ding_like.envs.copies.graph import ATOMS, held_by
from ding_like.envs.copies.statistics import numbers_in
from ding_like.envs.copies.streams import with_own_streams
from ding_like.envs.spaces.masks import MASK
from ding_like.envs.spaces.tree import arrays_in
from ding_like.envs.wrappers.compat import apply_compat_wrappers

STEPS = 3


class _Player:
    """Plays the same start of an episode whenever it is given the same seed."""

    def __init__(self, env: Any) -> None:
        self._env = with_own_streams(apply_compat_wrappers(as_gymnasium(env)))

    def play(self, seed: int) -> Iterator[list[np.ndarray]]:
        env = self._env
        space = copy.deepcopy(env.action_space)
        space.seed(seed)
        obs, info = env.reset(seed=seed)
        yield [np.array(part) for part in arrays_in(obs)]
        for _ in range(STEPS):
            obs, reward, terminated, truncated, info = env.step(self._action(space, obs, info))
            yield [*map(np.array, arrays_in(obs)), np.array([float(reward), terminated, truncated])]
            if terminated or truncated:
                return

    def _action(self, space: gym.Space, obs: Any, info: dict[str, Any]) -> Any:
        mask = obs[MASK] if isinstance(obs, dict) and MASK in obs else info.get(MASK)
        if mask is None and self._env.has_wrapper_attr("action_masks"):
            mask = self._env.get_wrapper_attr("action_masks")()
        if mask is None:
            return space.sample()
        allowed = (np.concatenate([part.ravel() for part in arrays_in(mask)]) != 0).astype(np.int8)
        if isinstance(space, gym.spaces.MultiDiscrete):
            return space.sample(tuple(np.split(allowed, np.cumsum(space.nvec)[:-1])))
        return space.sample(allowed)


@contextmanager
def _python_state_kept() -> Iterator[None]:
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, list):
        return len(first) == len(second) and all(map(_same, first, second))
    return np.array_equal(first, second, equal_nan=np.asarray(first).dtype.kind == "f")


def watch(things: list[Any]) -> Callable[[], bool]:
    """A function that says whether any of the objects has changed since now. A list may grow, as a log does."""

    def content(thing: Any) -> list[Any]:
        if isinstance(thing, np.ndarray):
            return [thing.tobytes()]
        parts = thing if isinstance(thing, list) else held_by(thing)
        return [repr(part) if isinstance(part, ATOMS) else id(part) for part in parts]

    before = list(map(content, things))
    return lambda: any(
        content(thing)[: len(old) if isinstance(thing, list) else None] != old
        for thing, old in zip(things, before, strict=True)
    )


@_python_state_kept()
def behaves_alike(reference: Any, duplicate: Any, neighbour: Any) -> bool:
    """Whether ``duplicate`` gives what ``reference`` does, even while ``neighbour`` plays another episode."""
    expected = list(_Player(reference).play(0))
    other = _Player(neighbour).play(1)
    next(other), next(other)  # it stays a step ahead
    got = []
    for result in _Player(duplicate).play(0):
        got.append(result)
        next(other, None)
    return _same(expected, got)


@_python_state_kept()
def learned_numbers(env: Any) -> list[str] | None:
    """The numbers that carry over from one episode to the next and change what the env gives, or None.

    The env plays one episode's start twice. If the two differ and no number does, it is merely not reproducible.
    """
    player = _Player(env)
    plays, numbers = [], []
    for _ in range(2):
        plays.append(list(player.play(0)))
        numbers.append(numbers_in(env))
    if _same(*plays):
        return None
    return [name for name, value in numbers[1].items() if not _same(value, numbers[0].get(name))]
