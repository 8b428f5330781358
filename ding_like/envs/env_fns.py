"""How to get more envs like the one that a user passed, if that can be done."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from ding_like.envs.base_env import BaseEnv, as_gymnasium
from ding_like.envs.copying import copy_env
from ding_like.envs.registry import portable_spec
from ding_like.utils.errors import UsageTypeError


class EnvFns(NamedTuple):
    """With an ``copy_error`` to copying, the one factory gives the same instance every time."""

    factories: Sequence[Callable[[], Any]]
    copy_error: str | None = None


@dataclasses.dataclass(frozen=True)
class SingleInstance:
    """An env that is to be used itself, and never copied."""

    env: Any


def env_fns_of(env: Any) -> EnvFns:
    if isinstance(env, SingleInstance):
        return EnvFns([lambda: env.env], "it is the only one")
    if isinstance(env, str):
        return EnvFns([functools.partial(gym.make, portable_spec(env), disable_env_checker=True)])
    if type(env) in (gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv):
        return _of_functions(env)
    if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
        return _of_factory(env)
    if hasattr(env, "step"):
        return _of_instance(env)
    raise UsageTypeError(
        f"env must be a Gymnasium env, a BaseEnv or a function that makes one, not {type(env).__name__}."
    )


def _of_instance(env: Any) -> EnvFns:
    # The evaluator's clone has unshaped rewards.
    clones = isinstance(env, BaseEnv) and hasattr(env, "clone")
    copy = functools.partial(env.clone, "evaluator") if clones else functools.partial(copy_env, env)
    try:
        trial = copy()
    except Exception as error:
        return _only(env, error)
    trial.close()
    return EnvFns([copy])


def _of_factory(factory: Callable[[], Any]) -> EnvFns:
    first = factory()
    if not isinstance(first, gym.vector.VectorEnv):
        as_gymnasium(first)  # refuses what is no env
    try:
        second = factory()
    except Exception as error:  # a port or a licence is taken, say
        return _only(first, error)
    if getattr(first, "unwrapped", first) is getattr(second, "unwrapped", second):  # as in ``lambda: env``
        return _of_instance(first)
    first.close()
    second.close()
    return EnvFns([factory])


def _of_functions(vector: Any) -> EnvFns:
    """Envs made one by one can be reset, seeded and filmed one by one. Failing that, the vector env is used whole."""
    reason = "its functions make no new envs"
    with contextlib.suppress(Exception):
        each = {function: _of_factory(function) for function in dict.fromkeys(vector.env_fns)}
        if not any(makers.copy_error for makers in each.values()):
            return EnvFns([each[function].factories[0] for function in vector.env_fns])
    return EnvFns([lambda: vector], reason)


def _only(env: Any, error: Exception) -> EnvFns:
    return EnvFns([lambda: env], f"{type(error).__name__}: {error}")
