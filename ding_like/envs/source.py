"""Where an agent's envs come from: an id, an instance to copy, or a factory."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from ding_like.config.tree import Tree
from ding_like.envs.base_env import BaseEnv, as_gymnasium
from ding_like.envs.copying import copy_env
from ding_like.envs.ding_wrapper import DingEnvWrapper
from ding_like.envs.registry import find_spec
from ding_like.envs.wrappers import tame, wrap

_ENDLESS_EPISODE_CAP = 10_000


class EnvSource:
    """Makes any number of independent Gymnasium envs, and knows what they are like."""

    def __init__(self, env: Any, wrappers: Any = None) -> None:
        """``wrappers`` is ``cfg.env.env_wrapper``, or None if the cfg does not state it."""
        self._factories = _factories(env)
        made = self._factories[0]()
        self.settings: Tree = made.cfg if isinstance(made, DingEnvWrapper) else {}
        # One of DI-engine's envs may write replays without handing out frames.
        self.records_itself = (
            hasattr(made, "enable_save_replay") and not hasattr(made, "render") and not isinstance(made, DingEnvWrapper)
        )
        sample = _unwrap(made)
        try:
            self.env_id = sample.spec.id if sample.spec else None
            self.name = self.env_id or type(getattr(sample, "inner", sample.unwrapped)).__name__
            self.reward_threshold = sample.spec.reward_threshold if sample.spec else None
            bare_atari = isinstance(env, str) and "NoFrameskip" in self.name
            self.wrappers = wrappers or self.settings.get("env_wrapper", "atari_default" if bare_atari else "default")
            sample = wrap(sample, self.wrappers)
            self.observation_space, self.action_space = sample.observation_space, sample.action_space
            self.episode_cap = _episode_cap(sample)
        finally:
            sample.close()
        self.step_seconds: float | None = None  # measured when first needed

    def make(self, index: int = 0, *, render: bool = False) -> gym.Env:
        """The ``index``-th env of a group. With ``render``, ``render()`` gives RGB frames."""
        env = _unwrap(self._factories[index % len(self._factories)]())
        if render or env.render_mode is not None:  # a window per copy would slow training to the frame rate
            env.unwrapped.render_mode = "rgb_array" if render else None
        return tame(wrap(env, self.wrappers))


def _unwrap(env: Any) -> gym.Env:
    return env.inner if isinstance(env, DingEnvWrapper) else as_gymnasium(env)


def _factories(env: Any) -> Sequence[Callable[[], Any]]:
    if isinstance(env, str):
        spec = find_spec(env)
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
            # A spawned worker has another __main__, so it needs the class itself.
            spec = dataclasses.replace(spec, entry_point=load_env_creator(spec.entry_point))  # type: ignore[arg-type]
        return [functools.partial(gym.make, spec, disable_env_checker=True)]
    if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return env.env_fns
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError(f"{type(env).__name__} cannot be copied. Pass a single env, or a function that makes one.")
    if isinstance(env, BaseEnv) and hasattr(env, "clone"):
        return [functools.partial(env.clone, "evaluator")]  # the evaluator's copy has unshaped rewards
    if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
        return [_distinct(env)]
    if hasattr(env, "step"):
        return [functools.partial(copy_env, env)]
    raise TypeError(f"env must be a Gymnasium env, a BaseEnv or a function that makes one, not {type(env).__name__}.")


def _distinct(factory: Callable[[], Any]) -> Callable[[], Any]:
    """``lambda: env`` would have every copy step the same instance, and so gets real copies."""
    first, second = factory(), factory()
    _unwrap(first)  # refuses what is no env
    if getattr(first, "unwrapped", first) is getattr(second, "unwrapped", second):
        return functools.partial(copy_env, first)
    for env in (first, second):
        _unwrap(env).close()
    return factory


def _episode_cap(env: gym.Env) -> int:
    """The most steps that an evaluation episode gets: at least the env's own time limit."""
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            return env._max_episode_steps
        env = env.env
    return 27_000 if hasattr(env, "ale") else _ENDLESS_EPISODE_CAP  # Atari's half hour of play
