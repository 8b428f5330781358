"""Tells one env from another without making either, so that a result is not taken for that of a namesake."""

import functools
import hashlib
import inspect
import os
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec


def fingerprint(env: Any) -> str:
    """Of the plain values that an env, or what makes it, holds. Unlike a pickle, it is the same in every process."""
    return hashlib.sha256(repr(_values(env, {})).encode()).hexdigest()[:16]


def _values(value: Any, seen: dict[int, Any]) -> Any:
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.item() if value.size == 1 else hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, os.PathLike | gym.Space):
        return str(value)
    if id(value) in seen:
        return None
    if not isinstance(value, tuple):  # Python shares equal ones at will
        seen[id(value)] = value  # held, so that no other gets its id
    return [_values(part, seen) for part in _parts(value)]


def _parts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=str) for part in (key, value[key])]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, EnvSpec):
        maker = value.entry_point
        return value.id, value.kwargs, value.max_episode_steps, None if isinstance(maker, str) else maker
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.isfunction(value):
        outside = inspect.getclosurevars(value)
        return value.__code__.co_consts, value.__defaults__, outside.nonlocals, outside.globals
    if inspect.isclass(value) or inspect.ismodule(value):
        return [value.__name__]
    if not (hasattr(value, "step") or is_dataclass(value)):  # a logger or a connection differs from call to call
        return [type(value)]
    held = getattr(value, "__dict__", {})
    return type(value), {name: held[name] for name in held if name[0] != "_" or name == "_max_episode_steps"}
