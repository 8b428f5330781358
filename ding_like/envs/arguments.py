"""Gives ``cfg.env.kwargs`` to an env id, after checking them against the env's constructor."""

import difflib
import inspect
from typing import Any

from gymnasium.envs.registration import EnvSpec

from ding_like.config.env_kwargs import decoded
from ding_like.config.tree import ConfigError, Tree
from ding_like.envs.registry import MAKE_KEYS, IdWithArguments, creator_of, find_spec, parameters_of


def with_arguments(env: Any, env_cfg: Tree | None) -> Any:
    """``env``, which carries the ``kwargs`` of ``env_cfg`` if it is an id. Any other env cannot take them."""
    kwargs = decoded((env_cfg or {}).get("kwargs") or {})
    if not isinstance(env, str):
        if kwargs:
            raise ConfigError(
                "cfg.env.kwargs go to gym.make with env_id, so they would not reach an env that is passed as env=. "
                "Give them to that env yourself, and leave the key out."
            )
        return env
    _check(find_spec(env), kwargs)
    return IdWithArguments(env, kwargs) if kwargs else env


def _check(spec: EnvSpec, kwargs: Tree) -> None:
    limit = kwargs.get("max_episode_steps")
    if limit is not None and not (type(limit) is int and (limit > 0 or limit == -1)):
        raise ConfigError(f"The env argument max_episode_steps must be a whole number above 0, or -1, not {limit!r}.")
    parameters, takes_any = parameters_of(creator_of(spec))
    known = [*parameters, *MAKE_KEYS]
    if unknown := [name for name in kwargs if name not in known and not takes_any]:
        near = difflib.get_close_matches(unknown[0], known, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"It takes {', '.join(known)}."
        raise ConfigError(f"{spec.id} takes no argument {unknown[0]!r}, which cfg.env.kwargs has. {hint}")
    required = [name for name, default in parameters.items() if default is inspect.Parameter.empty]
    if missing := [name for name in required if name not in {*spec.kwargs, *kwargs} and not takes_any]:
        raise ConfigError(f"{spec.id} needs the argument {missing[0]!r}. Give it in cfg.env.kwargs.")
