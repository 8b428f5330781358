"""Where an agent's envs come from, and what they are like."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from ding_like.config.common import EnvConfig
from ding_like.config.tree import Tree
from ding_like.envs.base_env import as_gymnasium
from ding_like.envs.ding_wrapper import DingEnvWrapper
from ding_like.envs.env_fns import SingleInstance, env_fns_of
from ding_like.envs.registry import plain_id
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.masks import has_masks
from ding_like.envs.vector.gym_vector import Reader, Slot
from ding_like.envs.wrappers import atari
from ding_like.envs.wrappers.compat import NoCloseWrapper, apply_compat_wrappers, frames_of, wrap
from ding_like.envs.wrappers.packing import packed, stacked
from ding_like.utils.errors import UsageError
from ding_like.utils.log import warn_once

SHAPING_KEYS = ("env_wrapper", "frame_stack", "action_mask")  # the keys of cfg.env that change what an env emits

_ENDLESS_EPISODE_CAP = 10_000


class EnvFactory:
    """Makes independent envs, or lends out the one instance of an env that cannot be copied."""

    def __init__(self, env: Any, stated: Tree | None = None) -> None:
        """``stated`` holds the keys of ``cfg.env`` that the user or a checkpoint gave."""
        self._factories, self.copy_error = env_fns_of(env)
        self.is_by_id, self.is_single_instance = isinstance(env, str), isinstance(env, SingleInstance)
        self.step_seconds: float | None = None  # measured when first needed
        made = self._factories[0]()
        self.is_vector = isinstance(made, VectorEnv)
        self.size: int | None = made.num_envs if self.is_vector else 1 if self.copy_error else None  # of every group
        self.settings: Tree = dict(made.cfg) if isinstance(made, DingEnvWrapper) else {}
        if count := self.size or getattr(env, "num_envs", None):
            self.settings["collector_env_num"] = count
        # One of DI-engine's envs may write replays without handing out frames.
        self.records_itself = (
            hasattr(made, "enable_save_replay") and not hasattr(made, "render") and not isinstance(made, DingEnvWrapper)
        )
        try:
            shaping = self.settings | (stated or {})
            self._study(made, {key: shaping[key] for key in SHAPING_KEYS if key in shaping})
        finally:
            if not self.copy_error:
                made.close()
        if self.copy_error and not self.is_vector and not self.is_single_instance:
            warn_once(
                f"{self.name} cannot be copied ({self.copy_error}), so this one instance does all the work. "
                "A factory would be faster: env=lambda: MyEnv(...)."
            )

    def _study(self, made: Any, shaping: Tree) -> None:
        sample: Any = Slot(made, 0) if self.is_vector else _unwrap(made)
        described = made if self.is_vector else sample
        self.env_id: str | None = getattr(described.spec, "id", None)
        self.name = self.env_id or type(getattr(sample, "inner", described.unwrapped)).__name__
        self.reward_threshold: float | None = getattr(described.spec, "reward_threshold", None)
        if atari.is_bare_atari(sample):
            shaping = {"env_wrapper": "atari_default"} | shaping
        cfg = EnvConfig.parse(shaping)
        self.shaping = {key: getattr(cfg, key) for key in SHAPING_KEYS}
        self.wrappers, self.is_atari = cfg.env_wrapper, cfg.env_wrapper == "atari_default"
        self.plain_id = None if isinstance(self.wrappers, list) else plain_id(described.spec)
        if self.is_vector:
            if self.is_atari or isinstance(self.wrappers, list):
                raise UsageError(f"cfg.env.env_wrapper cannot wrap the envs inside {self.name}. Wrap it yourself.")
            sample.result = Reader(made).reset(seed=0)[0]
        sample = wrap(sample, self.wrappers)
        self.frame_space = sample.observation_space
        self.episode_cap = _episode_cap(described if self.is_vector else sample)
        masked = cfg.action_mask and bool(Actions(sample.action_space).discrete_sizes) and has_masks(sample)
        frames = frames_of(cfg)
        self.env_spaces = EnvSpaces(stacked(sample, frames).observation_space, sample.action_space, frames, masked)

    def shares_instance_with(self, other: "EnvFactory") -> bool:
        """Whether both lend out one and the same env, which then cannot play for both at once."""
        if not (self.copy_error and other.copy_error):
            return False
        ours, theirs = self._factories[0](), other._factories[0]()
        return getattr(ours, "unwrapped", ours) is getattr(theirs, "unwrapped", theirs)

    def from_index(self, first: int) -> "EnvFactory":
        """For a group whose envs are those from ``first`` on of a larger one."""
        part, start = copy.copy(self), first % len(self._factories)
        part._factories = [*self._factories[start:], *self._factories[:start]]
        return part

    def preprocessed(self, index: int = 0, *, render: bool = False) -> gym.Env:
        """The ``index``-th env of a group. With ``render``, ``render()`` gives RGB frames."""
        env = _unwrap(self._factories[index % len(self._factories)]())
        if self.copy_error:
            env = NoCloseWrapper(env)
        if render or (env.render_mode is not None and not self.copy_error):  # a window per copy would slow training
            env.unwrapped.render_mode = "rgb_array" if render else None
        return stacked(apply_compat_wrappers(wrap(env, self.wrappers)), self.env_spaces.frames)

    def make(self, index: int = 0, *, render: bool = False) -> gym.Env:
        """The same, emitting observations as they are stored."""
        return packed(self.preprocessed(index, render=render), self.env_spaces)

    @contextlib.contextmanager
    def vector(self, *, render: bool = False) -> Iterator[VectorEnv]:
        vector = self._factories[0]()
        inner, mode = vector.unwrapped, vector.render_mode
        with (
            contextlib.nullcontext() if self.copy_error else contextlib.closing(vector),
            contextlib.ExitStack() as stack,
        ):
            if render and mode != "rgb_array":
                for each in (inner, *(env.unwrapped for env in getattr(inner, "envs", ()))):
                    stack.callback(vars(each).update, render_mode=each.render_mode)
                    vars(each).update(render_mode="rgb_array")
            yield vector


def _unwrap(env: Any) -> gym.Env:
    return env.inner if isinstance(env, DingEnvWrapper) else as_gymnasium(env)


def _episode_cap(env: Any) -> int:
    """The most steps that an evaluation episode gets: at least the env's own time limit."""
    if isinstance(env, VectorEnv):
        limits = (getattr(each, "max_episode_steps", None) for each in (env.spec, getattr(env.spec, "config", None)))
        if limit := next(filter(None, limits), None):
            return min(limit, atari.LONGEST_GAME)
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            return env._max_episode_steps
        env = env.env
    return atari.LONGEST_GAME if hasattr(env.unwrapped, "ale") else _ENDLESS_EPISODE_CAP
