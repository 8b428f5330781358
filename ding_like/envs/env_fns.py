"""Turns what a user passes as ``env`` into functions that make independent copies of it, where that is possible."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from ding_like.envs.base_env import BaseEnv, as_gymnasium, close_env
from ding_like.envs.copies.copier import Anatomy, Copier
from ding_like.envs.copies.graph import is_own
from ding_like.envs.copies.recipes import is_rebuilt, recipe_for
from ding_like.envs.copies.spares import WithSpares, global_draws, reads_files
from ding_like.envs.copies.statistics import Statistics, learning_layer, moments_in
from ding_like.envs.copies.trials import behaves_alike, learned_numbers, watch
from ding_like.envs.layers import layers
from ding_like.envs.registry import portable_spec
from ding_like.utils.errors import UsageError, UsageTypeError


class EnvFns(NamedTuple):
    """Functions that make envs.

    If the env cannot be copied, ``copy_error`` says why, and the only function returns the same instance every time.
    ``learns`` says that the cause is its ``statistics``, of which there must be one set.
    """

    functions: Sequence[Callable[[], Any]]
    copy_error: str | None = None
    statistics: Statistics | None = None
    learns: bool = False


@dataclasses.dataclass(frozen=True)
class SingleInstance:
    """Marks an env that must be used as it is, and never copied."""

    env: Any


def env_fns_of(env: Any) -> EnvFns:
    """``env`` is an id, an env, a vector env, a ``SingleInstance``, or a class or function that makes an env."""
    if isinstance(env, SingleInstance):
        return _the_one(env.env, "it is the only one")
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


def stand_in(env_fn: Callable[[], Any]) -> Any:
    """An env to look at and throw away. For a user's factory it is a copy of a spare, which saves a construction."""
    if isinstance(env_fn, WithSpares) and env_fn.spares and (duplicate := _exact_copy(env_fn.spares[0])) is not None:
        for layer in layers(duplicate)[::-1]:
            with contextlib.suppress(AttributeError):
                layer.close = lambda: None  # it may share a handle with the spare
        return duplicate
    return env_fn()


def _exact_copy(env: Any) -> Any:
    """A copy that is exact and costs no construction, or None."""
    with contextlib.suppress(Exception):
        anatomy = Anatomy(env)
        anatomy.check_code()
        recipe = recipe_for(layers(env)[-1])
        if not anatomy.copy_doubt() and not (recipe and is_rebuilt(recipe)):
            return anatomy.copy()
    return None


def _from_instance(env: Any) -> EnvFns:
    if layer := learning_layer(env):
        return learner(env, layer)
    clones = isinstance(env, BaseEnv) and hasattr(env, "clone")
    # The evaluator's clone has unshaped rewards.
    copier = functools.partial(env.clone, "evaluator") if clones else Copier(env)
    try:
        with contextlib.ExitStack() as stack:
            if clones and is_own(env):
                stack.callback(close_env, copier())
                return EnvFns([copier])
            inner = env.inner if clones else env
            anatomy = Anatomy(inner)
            anatomy.check_code()

            def trial() -> Any:
                duplicate = anatomy.copy()
                stack.callback(getattr(duplicate, "close", lambda: None))
                return duplicate

            first = trial()
            copy_doubt = anatomy.copy_doubt()
            if not isinstance(env, gym.vector.VectorEnv):
                if (names := _carried_over(first)) is not None:
                    return learner(env, _owner(env, names), names)
                # Only a copy that may be inexact is worth a reset of the user's instance.
                doubt = copy_doubt or anatomy.sharing_doubt()
                has_changed = watch(anatomy.outside_state())
                if doubt and not behaves_alike(*_contestants(inner if copy_doubt else None, trial)):
                    return _the_one(env, f"{doubt}, and copies behave differently")
                if has_changed():
                    return _the_one(env, str(anatomy.sharing_doubt()))
            elif copy_doubt:
                return _the_one(env, copy_doubt)
    except Exception as error:
        return _uncopyable(env, error)
    return EnvFns([copier], None, _statistics(env))


def _contestants(reference: Any, trial: Callable[[], Any]) -> tuple[Any, Any, Any]:
    """The copies are made before the reference plays, so that all start alike."""
    return trial() if reference is None else reference, trial(), trial()


def _has_own_wrapper(env: Any) -> bool:
    return any(is_own(layer) and isinstance(layer, gym.Wrapper) for layer in layers(env))


def _carried_over(trial: Any) -> list[str] | None:
    """The names of what a user's wrapper learns, or None. A fault of the env is left for training to report."""
    with contextlib.suppress(Exception):
        return learned_numbers(trial) if _has_own_wrapper(trial) else None
    return None


def learned_by(trial: Any, *, may_step: bool) -> tuple[str, Sequence[str]] | None:
    """The layer of an env that learns statistics, and the names of those that only stepping it shows."""
    if layer := learning_layer(trial):
        return layer, ()
    names = _carried_over(trial) if may_step else None
    return (_owner(trial, names), names) if names else None


def _owner(env: Any, names: list[str]) -> str:
    wrappers = [type(layer).__name__ for layer in layers(env) if is_own(layer) and isinstance(layer, gym.Wrapper)]
    return next((wrapper for wrapper in wrappers for name in names if name.startswith(wrapper)), wrappers[0])


def _from_callable(env_fn: Callable[[], Any]) -> EnvFns:
    """Call ``env_fn`` twice, to find out whether it makes independent envs."""
    draws = global_draws()
    first = env_fn()
    if not isinstance(first, gym.vector.VectorEnv):
        as_gymnasium(first)  # raises if it is not an env
    if layer := learning_layer(first):
        return learner(first, layer)
    try:
        second = env_fn()
    except Exception as error:  # a port or a licence is taken, say
        return _uncopyable(first, error)
    if layers(first)[-1] is layers(second)[-1]:  # as in ``lambda: env``
        return _from_instance(first)
    factory = WithSpares(env_fn, [first, second])
    if _has_own_wrapper(first):
        trial = _exact_copy(second)
        if trial is None:
            trial = factory.spares.pop()
        names = _carried_over(trial)
        if trial is second:
            close_env(second)
        if names:
            factory.spares.remove(first)
            return learner(first, _owner(first, names), names)
    # The agent's seed must fix what a constructor draws, and a file may change before training starts.
    if global_draws() != draws or reads_files(env_fn):
        factory.drop_spares()
    factory.note_inputs()
    return EnvFns([factory])


def _from_vector_env(vector: Any) -> EnvFns:
    """Take a vector env apart, because separate envs can be reset, seeded and recorded one by one.

    The envs of a ``SyncVectorEnv`` are copied, and an ``AsyncVectorEnv`` has only its ``env_fns`` to offer. If that
    gives no independent envs, the vector env itself is used.
    """
    with contextlib.suppress(Exception):
        if isinstance(vector, gym.vector.SyncVectorEnv):
            parts = [_from_instance(env) for env in vector.envs]
        else:
            each = {function: _from_callable(function) for function in dict.fromkeys(vector.env_fns)}
            parts = [each[function] for function in vector.env_fns]
        if not any(part.copy_error for part in parts):
            return EnvFns([part.functions[0] for part in parts])
    return EnvFns([lambda: vector], "its envs cannot be copied")


def _statistics(env: Any, names: Sequence[str] = ()) -> Statistics | None:
    names = list(dict.fromkeys([*moments_in(env), *names]))
    return Statistics(env, names) if names else None


def _the_one(env: Any, reason: str) -> EnvFns:
    return EnvFns([lambda: env], reason, _statistics(env))


def learner(env: Any, layer: str, names: Sequence[str] = ()) -> EnvFns:
    """The one instance of an env in which ``layer`` learns the numbers with these ``names``."""
    return EnvFns([lambda: env], f"{layer} learns from what it sees", _statistics(env, names), learns=True)


def _uncopyable(env: Any, error: Exception) -> EnvFns:
    return _the_one(env, str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}")
