"""What a user passes as an env. An instance is the env itself, and an id, a class or a function makes many."""

import difflib
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from ding_like.config.env_kwargs import decoded
from ding_like.config.tree import ConfigError, Tree
from ding_like.envs.base_env import BaseEnv
from ding_like.envs.registry import MAKE_KEYS, creator_of, parameters_of, portable_spec, with_arguments
from ding_like.envs.results import takes
from ding_like.envs.vector.simulators import adapted
from ding_like.utils.errors import UsageTypeError


@dataclass(frozen=True)
class EnvSource:
    """Either the user's ``instances``, which are never copied, or a function that makes a new env at each call."""

    instances: Sequence[Any] = ()
    function: Callable[..., Any] | None = None
    spec: EnvSpec | None = None  # of an id, with its arguments

    @classmethod
    def of(cls, env: Any, kwargs: Tree | None = None) -> Self:
        """``kwargs`` is ``cfg.env.kwargs``."""
        kwargs = decoded(kwargs or {})
        if isinstance(env, str):
            return cls._of_id(env, kwargs)
        if kwargs:
            raise ConfigError(
                "cfg.env.kwargs go to gym.make with env_id, so they would not reach an env that is passed as env=. "
                "Give them to that env yourself, and leave the key out."
            )
        if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
            return cls(function=env)
        if isinstance(env, BaseEnv) and env.clones_itself():
            return cls(function=functools.partial(env.clone, "evaluator"))  # type: ignore[attr-defined]  # raw rewards
        if type(env) is gym.vector.SyncVectorEnv:  # its own envs can be seeded and recorded one by one, and faster
            return cls(env.envs)
        if hasattr(env, "step"):
            return cls([adapted(env)])
        raise UsageTypeError(
            f"env must be a Gymnasium env, a BaseEnv or a function that makes one, not {type(env).__name__}."
        )

    @classmethod
    def _of_id(cls, env_id: str, kwargs: Tree) -> Self:
        spec = portable_spec(env_id)
        _check_arguments(spec, kwargs, *parameters_of(creator_of(spec)))
        spec = with_arguments(spec, kwargs)
        # ManiSkill's own time limit reads the argument, and not the entry.
        make = functools.partial(gym.make, spec, max_episode_steps=spec.max_episode_steps, disable_env_checker=True)
        return cls(function=make, spec=spec)

    def make(self) -> Any:
        assert self.function
        return adapted(self.function())

    def make_for_drawing(self, env_id: str | None) -> Any:
        """Many envs prepare to draw only when they are constructed. ``env_id`` is that of the function's envs."""
        assert self.function
        entry = gym.registry.get(env_id or "")
        try:
            if takes(self.function, "render_mode"):
                return adapted(self.function(render_mode="rgb_array"))
            if entry:  # for `lambda: gym.make(id)`, the mode is the entry's default for the length of the call
                gym.registry[entry.id] = with_arguments(entry, {"render_mode": "rgb_array"})
            return self.make()
        except TypeError as error:
            if "render_mode" not in str(error):
                raise
        finally:
            if entry:
                gym.registry[entry.id] = entry
        return self.make()  # the constructor takes no mode


def _check_arguments(spec: EnvSpec, kwargs: Tree, parameters: dict[str, Any], takes_any: bool) -> None:
    limit = kwargs.get("max_episode_steps")
    if limit is not None and not (type(limit) is int and (limit > 0 or limit == -1)):
        raise ConfigError(f"The env argument max_episode_steps must be a whole number above 0, or -1, not {limit!r}.")
    if takes_any:
        return
    known = [*parameters, *MAKE_KEYS]
    if unknown := [name for name in kwargs if name not in known]:
        near = difflib.get_close_matches(unknown[0], known, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"It takes {', '.join(known)}."
        raise ConfigError(f"{spec.id} takes no argument {unknown[0]!r}, which cfg.env.kwargs has. {hint}")
    required = [name for name, default in parameters.items() if default is inspect.Parameter.empty]
    if missing := [name for name in required if name not in {*spec.kwargs, *kwargs}]:
        raise ConfigError(f"{spec.id} needs the argument {missing[0]!r}. Give it in cfg.env.kwargs.")
