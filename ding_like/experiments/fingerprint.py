"""A hash that identifies an env without making it, so that two envs of the same name do not share results."""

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
    """A hash of the plain values in an env or its factory. Unlike a pickle, it is the same in every process."""
    return hashlib.sha256(repr(_plain_values(env, {})).encode()).hexdigest()[:16]


def _plain_values(value: Any, seen: dict[int, Any]) -> Any:
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.item() if value.size == 1 else hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, os.PathLike | gym.Space):
        return str(value)
    if id(value) in seen:
        return None
    if not isinstance(value, tuple):  # Python may or may not share equal tuples, so their ids mean nothing
        seen[id(value)] = value  # kept alive, so that no other object reuses its id
    return [_plain_values(part, seen) for part in _children(value)]


def _children(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=str) for part in (key, value[key])]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, EnvSpec):
        entry_point = value.entry_point
        return value.id, value.kwargs, value.max_episode_steps, None if isinstance(entry_point, str) else entry_point
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.isfunction(value):
        closure = inspect.getclosurevars(value)
        return value.__code__.co_consts, value.__defaults__, closure.nonlocals, closure.globals
    if inspect.isclass(value) or inspect.ismodule(value):
        return [value.__name__]
    if not (hasattr(value, "step") or is_dataclass(value)):  # a logger or a connection differs from call to call
        return [type(value)]
    attributes = getattr(value, "__dict__", {})
    names = [name for name in attributes if name[0] != "_" or name == "_max_episode_steps"]
    return type(value), {name: attributes[name] for name in names}
