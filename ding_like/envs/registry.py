"""Looks up env ids in Gymnasium's registry, replacing retired ids by their successors, and reads its entries."""

import dataclasses
import difflib
import importlib.util
import inspect
import pickle
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, load_env_creator, parse_env_id

from ding_like.config.tasks import SUCCESSORS
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra
from ding_like.utils.log import warn_once

MAKE_KEYS = ("max_episode_steps", "disable_env_checker")  # the arguments that `gym.make` keeps for itself


class IdWithArguments(str):
    """An env id that carries arguments for ``gym.make``, which ``find_spec`` puts into the spec that it gives."""

    kwargs: dict[str, Any]

    def __new__(cls, env_id: str, kwargs: dict[str, Any] | None = None) -> Self:
        self = super().__new__(cls, env_id)
        self.kwargs = kwargs or {}
        return self


def _successor(env_id: str) -> str | None:
    """The id that replaces one which Gymnasium has retired."""
    spec = gym.registry.get(env_id)
    # The retired MuJoCo ids are still registered, with an entry point that only raises.
    if spec and getattr(spec.entry_point, "__module__", None) != "gymnasium.envs":
        return None
    if env_id in SUCCESSORS:
        return SUCCESSORS[env_id]
    try:
        namespace, name, version = parse_env_id(env_id)
    except gym.error.Error:
        return None
    latest = find_highest_version(namespace, name)
    if latest is None or (version is not None and version >= latest):
        return None
    return f"{namespace}/{name}-v{latest}" if namespace else f"{name}-v{latest}"


def find_spec(env_id: str) -> EnvSpec:
    """The registry's entry for an id. ``module:Id-v0`` imports the module first, as in Gymnasium."""
    spec = _registered(env_id)
    if not isinstance(env_id, IdWithArguments):
        return spec
    kwargs = {name: value for name, value in env_id.kwargs.items() if name not in MAKE_KEYS}
    limit = env_id.kwargs.get("max_episode_steps") or spec.max_episode_steps
    return dataclasses.replace(spec, kwargs=spec.kwargs | kwargs, max_episode_steps=None if limit == -1 else limit)


def _registered(env_id: str) -> EnvSpec:
    module, _, env_id = env_id.rpartition(":")
    if module:
        import_module(module)
    if env_id not in gym.registry and (env_id.startswith("ALE/") or "NoFrameskip" in env_id):
        require_extra("ale_py", "atari", env_id)
    is_unknown = env_id not in gym.registry and not _successor(env_id)
    has_atari = is_unknown and importlib.util.find_spec("ale_py") is not None
    if has_atari:  # ids such as Breakout-v4 do not show that they are Atari's
        import_module("ale_py")
    if successor := _successor(env_id):
        warn_once(f"Gymnasium does not offer {env_id}; using its successor, {successor}.")
        env_id = successor
    if env_id not in gym.registry:
        by_lower = {known.lower(): known for known in gym.registry}
        nearest = difflib.get_close_matches(env_id.lower(), by_lower, n=1)
        hint = f"Did you mean {by_lower[nearest[0]]!r}? " if nearest else ""
        if not has_atari and env_id.endswith(("-v0", "-v4")):
            hint += "An Atari game needs the atari extra. "
        raise UsageError(f"Unknown env id {env_id!r}. {hint}Register your env with Gymnasium, or pass it as env=.")
    spec = gym.registry[env_id]
    if str(spec.entry_point).startswith("gymnasium.envs.box2d") and importlib.util.find_spec("Box2D") is None:
        # Gymnasium's own advice fails on Linux on Arm, where the release that it asks for has no source package.
        raise ImportError(
            f"{env_id} needs Box2D, which has no wheel for Python 3.14 or for Linux on Arm, and so is not installed "
            "there. To build it with a C++ compiler: `pip install swig setuptools`, and then "
            "`pip install --no-build-isolation box2d-py`."
        )
    return spec


def portable_spec(env_id: str) -> EnvSpec:
    """Like ``find_spec``, but an entry point in ``__main__`` is loaded now, as a subprocess has another one."""
    spec = find_spec(env_id)
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return dataclasses.replace(spec, entry_point=load_env_creator(spec.entry_point))  # type: ignore[arg-type]
    return spec


def plain_id(spec: Any) -> str | None:
    """A spec's id, unless that alone would make another env: one with other arguments, wrappers or time limit."""

    def recipe(each: Any) -> tuple[Any, ...]:
        given = getattr(each, "kwargs", None) or {}
        kwargs = {key: given[key] for key in given.keys() - {"render_mode", "num_envs", "vectorization_mode"}}
        return kwargs, getattr(each, "max_episode_steps", None), len(getattr(each, "additional_wrappers", None) or ())

    env_id = getattr(spec, "id", None)
    return env_id if env_id not in gym.registry or same_value(recipe(spec), recipe(gym.registry[env_id])) else None


def same_value(first: Any, second: Any) -> bool:
    """Whether two arguments are equal. Arrays, tensors and tables compare as wholes, and a copy equals its original."""
    if first is second:
        return True
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return set(first) == set(second) and all(same_value(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same_value, first, second))
    try:
        if hasattr(first, "equals"):  # a table
            return bool(first.equals(second))
        if hasattr(first, "shape") or hasattr(second, "shape"):
            ours, theirs = (np.asarray(x.detach().cpu() if hasattr(x, "detach") else x) for x in (first, second))
            return np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == theirs.dtype.kind == "f")
        if type(first) is type(second) and type(first).__eq__ is object.__eq__ and hasattr(first, "__dict__"):
            return not inspect.isroutine(first) and not inspect.isclass(first) and same_value(vars(first), vars(second))
        return bool(first == second) or pickle.dumps(first) == pickle.dumps(second)
    except Exception:  # an object of the user's may refuse any of these
        return False


def creator_of(spec: EnvSpec) -> Any:
    """The class or function that a registry entry calls, or None if that cannot be imported."""
    try:
        return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    except Exception:  # `gym.make` reports it
        return None


def parameters_of(creator: Any) -> tuple[dict[str, Any], bool]:
    """The named parameters of an env's class or function with their defaults, and whether it may take others."""
    is_gymnasiums = isinstance(creator, type) and creator.__module__.startswith("gymnasium.envs.")
    defaults: dict[str, Any] = {}
    # Gymnasium's MuJoCo envs hand further arguments to their base class.
    for each in [base for base in creator.__mro__ if "__init__" in vars(base)][:2] if is_gymnasiums else [creator]:
        try:
            parameters = inspect.signature(each, follow_wrapped=False).parameters.values()
        except (TypeError, ValueError):
            break
        named = {p.name: p.default for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if each is not creator:
            named = {name: default for name, default in named.items() if default is not inspect.Parameter.empty}
        defaults = named | defaults
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            return defaults, False
    return defaults, True
