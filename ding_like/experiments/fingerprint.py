"""The hash of plain values by which ding_like 0.1.0 identified an env. It must not change, as its records hold it.

It leaves out much that ``digest`` covers. So a record without digests is trusted only where it has left out no value.
"""

import functools
import hashlib
import inspect
import logging
import os
from collections.abc import Mapping
from dataclasses import is_dataclass
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

_PLAIN = str | int | float | None | os.PathLike | gym.Space
_NO_SETTINGS = type | ModuleType | CodeType | BuiltinFunctionType | np.ufunc | logging.Logger
_ADDED_BY_MAKE = gym.wrappers.TimeLimit | gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker
# What Gymnasium's base classes keep under private names.
_GYMNASIUM_PRIVATE = ("_np_random", "_action_space", "_observation_space", "_metadata", "_cached_spec", "_saved_kwargs")


def fingerprint(env: Any) -> str:
    """A hash of the plain values in an env or its factory. Unlike a pickle, it is the same in every process."""
    return hashlib.sha256(repr(_plain_values(env, {})).encode()).hexdigest()[:16]


def covers_all_values(value: Any, seen: dict[int, Any] | None = None) -> bool:
    """Whether nothing in an env or its factory, other than code, could change without changing its fingerprint."""
    seen = {} if seen is None else seen
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    # One of Gymnasium's envs has its arguments in its spec, and a function such as `gym.make` has none of its own.
    is_gymnasiums = isinstance(value, gym.Env | FunctionType) and str(value.__module__).startswith("gymnasium.envs.")
    if id(value) in seen or isinstance(value, _PLAIN | _NO_SETTINGS) or is_gymnasiums:
        return True
    seen[id(value)] = value
    return not _hides_values(value) and all(covers_all_values(part, seen) for part in _children(value))


def _hides_values(value: Any) -> bool:
    """Whether ``_children`` leaves out a value that this object holds."""
    if inspect.isfunction(value):
        return bool(value.__kwdefaults__)
    if isinstance(value, Mapping | list | tuple | functools.partial | _ADDED_BY_MAKE):
        return False
    if isinstance(value, EnvSpec):
        return bool(value.additional_wrappers)
    if not (hasattr(value, "step") or is_dataclass(value)) or not hasattr(value, "__dict__"):
        return True
    return any(name[0] == "_" and not name.startswith(_GYMNASIUM_PRIVATE) for name in vars(value))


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
