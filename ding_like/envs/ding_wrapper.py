"""``DingEnvWrapper``: a Gymnasium env with DI-engine's env API."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.config.common import EnvConfig
from ding_like.config.env_kwargs import with_exact_kwargs
from ding_like.config.tree import plain
from ding_like.envs.base_env import RAW_RETURN, BaseEnv, BaseEnvTimestep, as_gymnasium
from ding_like.envs.source import EnvSource
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.video import recording
from ding_like.envs.wrappers.compat import frames_of, wrap
from ding_like.envs.wrappers.packing import stacked
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike, fixed_path

REWARD_FLOOR = -10.0  # what cfg.env.rew_clip raises rewards to


class DingEnvWrapper(BaseEnv):
    """Wrapper that gives ``env``, or a new ``cfg.env_id``, DI-engine's env API. ``cfg`` has the keys of ``cfg.env``.

    When you step it yourself, it applies ``act_scale``, ``rew_clip``, ``env_wrapper`` and ``frame_stack``. An agent
    that is given one takes over the env inside and the keys of ``cfg``. ``seed_api``, ``caller`` and ``is_gymnasium``
    are accepted for DI-engine's sake and ignored: the env's API is detected, and evaluation always sees raw returns.
    """

    def __init__(
        self,
        env: Any = None,
        cfg: Any = None,
        seed_api: bool = True,  # noqa: ARG002
        caller: str = "collector",  # noqa: ARG002
        is_gymnasium: bool = False,  # noqa: ARG002
    ) -> None:
        self._settings = EnvConfig.parse(with_exact_kwargs(cfg or {}, ("env",)))
        self.cfg = plain(self._settings.model_dump(exclude_unset=True, exclude={"kwargs"}))
        if env is None and self._settings.env_id is None:
            raise UsageError("DingEnvWrapper needs an env, or a cfg with env_id.")
        source = EnvSource.of(self._settings.env_id if env is None else env, self._settings.kwargs)
        self._cfg = cfg
        self._is_by_id = env is None
        self.inner = as_gymnasium(source.make() if env is None else env)
        self._env = stacked(wrap(self.inner, self._settings.env_wrapper), frames_of(self._settings))
        self.observation_space = self._env.observation_space
        self.action_space = self._env.action_space
        self.reward_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self._actions = Actions(self.action_space, self._settings.act_scale)
        self._seed: int | None = None
        self._dynamic_seed = True
        self._return = 0.0
        self._replay_folder: Path | None = None
        self._episodes = 0
        self._video = ExitStack()
        self._add_frame: Callable[[], None] | None = None

    def enable_save_replay(self, replay_path: PathLike | None = None) -> None:
        """Record a video of each episode that you step from now on, as ``episode_<n>.mp4``."""
        self._replay_folder = fixed_path(replay_path or "video")
        self.inner.unwrapped.render_mode = "rgb_array"

    def seed(self, seed: int, dynamic_seed: bool = True) -> None:
        self._seed = int(seed)
        self._dynamic_seed = dynamic_seed
        self.action_space.seed(self._seed)

    def reset(self) -> Any:
        obs, _ = self._env.reset(seed=self._seed)
        if self._dynamic_seed:
            self._seed = None
        self._return = 0.0
        self._end_video()
        if self._replay_folder:
            path = self._replay_folder / f"episode_{self._episodes}.mp4"
            self._add_frame = self._video.enter_context(recording(self._env, path))
            self._add_frame()
        self._episodes += 1
        return obs

    def step(self, action: Any) -> BaseEnvTimestep:
        if isinstance(self.action_space, gym.spaces.Discrete):
            action = np.asarray(action).item()
        elif isinstance(self.action_space, gym.spaces.Box):
            action = self._actions.to_env(np.asarray(action)[None])[0]
        obs, raw, terminated, truncated, info = self._env.step(action)
        self._return += float(raw)
        reward = max(float(raw), REWARD_FLOOR) if self._settings.rew_clip else raw
        if self._add_frame:
            self._add_frame()
        if terminated or truncated:
            self._end_video()
            info = {**info, RAW_RETURN: self._return, "TimeLimit.truncated": not terminated}
        return BaseEnvTimestep(obs, np.array([reward], np.float32), bool(terminated or truncated), info)

    def clone(self, caller: str = "collector") -> "DingEnvWrapper":
        """Another with the same settings, around a new ``cfg.env_id`` or else a ``copy.deepcopy`` of its own."""
        return DingEnvWrapper(None if self._is_by_id else copy.deepcopy(self.inner), self._cfg, caller=caller)

    def clones_itself(self) -> bool:
        """Not with our ``clone``: ``inner`` may have been edited, and a deep copy need not behave as its original."""
        return type(self).clone is not DingEnvWrapper.clone

    def _end_video(self) -> None:
        self._add_frame = None
        self._video.close()

    def close(self) -> None:
        self._end_video()
        self._env.close()

    def __repr__(self) -> str:
        return f"DingEnvWrapper({self.inner})"
