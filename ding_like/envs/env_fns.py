"""Turns what a user passes as ``env`` into functions that make independent copies of it, where that is possible."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.utils import EzPickle

from ding_like.envs.base_env import BaseEnv, as_gymnasium, close_env
from ding_like.envs.registry import portable_spec
from ding_like.utils.errors import UsageTypeError


class EnvFns(NamedTuple):
    """Functions that make envs.

    If the env cannot be copied, ``copy_error`` says why, and the only function returns the same instance every time.
    """

    functions: Sequence[Callable[[], Any]]
    copy_error: str | None = None


@dataclasses.dataclass(frozen=True)
class SingleInstance:
    """Marks an env that must be used as it is, and never copied."""

    env: Any


def copy_env(env: Any) -> Any:
    """A deep copy of an env, with its wrappers and constructor arguments."""
    inner = getattr(env, "unwrapped", env)
    # An env that has been rendered holds pygame objects. They cannot be copied, and come back on the next render.
    memo = {id(value): None for value in vars(inner).values() if type(value).__module__.startswith("pygame")}
    duplicate = copy.deepcopy(env, memo)
    if isinstance(inner, EzPickle):
        # Box2D and MuJoCo envs are rebuilt from their arguments, and lose the attributes that were set since.
        settings = {name: value for name, value in vars(inner).items() if isinstance(value, int | float | str)}
        vars(duplicate.unwrapped).update(settings, spec=vars(inner).get("spec"))
    return duplicate


def env_fns_of(env: Any) -> EnvFns:
    """``env`` is an id, an env, a vector env, a ``SingleInstance``, or a class or function that makes an env."""
    if isinstance(env, SingleInstance):
        return EnvFns([lambda: env.env], "it is the only one")
    if isinstance(env, str):
        return EnvFns([functools.partial(gym.make, portable_spec(env), disable_env_checker=True)])
    if type(env) in (gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv):
        return _from_vector_env(env)
    if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
        return _from_callable(env)
    if hasattr(env, "step"):
        return _from_instance(env)
    raise UsageTypeError(
        f"env must be a Gymnasium env, a BaseEnv or a function that makes one, not {type(env).__name__}."
    )


def _from_instance(env: Any) -> EnvFns:
    if isinstance(env, BaseEnv) and hasattr(env, "clone"):
        make_copy = functools.partial(env.clone, "evaluator")  # the evaluator's clone has unshaped rewards
    else:
        make_copy = functools.partial(copy_env, env)
    try:
        trial = make_copy()
    except Exception as error:
        return _uncopyable(env, error)
    close_env(trial)
    return EnvFns([make_copy])


def _from_callable(env_fn: Callable[[], Any]) -> EnvFns:
    """Call ``env_fn`` twice, to find out whether it makes independent envs."""
    first = env_fn()
    if not isinstance(first, gym.vector.VectorEnv):
        as_gymnasium(first)  # raises if it is not an env
    try:
        second = env_fn()
    except Exception as error:  # a port or a licence is taken, say
        return _uncopyable(first, error)
    if getattr(first, "unwrapped", first) is getattr(second, "unwrapped", second):  # as in ``lambda: env``
        return _from_instance(first)
    close_env(first)
    close_env(second)
    return EnvFns([env_fn])


def _from_vector_env(vector: Any) -> EnvFns:
    """Reuse a vector env's ``env_fns``, because separate envs can be reset, seeded and recorded one by one.

    If they make no new envs, the vector env itself is used.
    """
    with contextlib.suppress(Exception):
        each = {function: _from_callable(function) for function in dict.fromkeys(vector.env_fns)}
        if not any(env_fns.copy_error for env_fns in each.values()):
            return EnvFns([each[function].functions[0] for function in vector.env_fns])
    return EnvFns([lambda: vector], "its functions make no new envs")


def _uncopyable(env: Any, error: Exception) -> EnvFns:
    return EnvFns([lambda: env], f"{type(error).__name__}: {error}")
