"""DI-engine's ``BaseEnv`` API, and adapters from it and from the old Gym API to Gymnasium."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ding_like.envs.spaces.serialization import as_gymnasium_space
from ding_like.utils.errors import UsageTypeError

IS_SUCCESS = "is_success"  # the key in an episode's last info that says whether it reached its goal
RAW_RETURN = "eval_episode_return"  # the info key under which an env reports its own score


class BaseEnvTimestep(NamedTuple):
    """The result of ``BaseEnv.step``."""

    obs: Any
    reward: Any
    done: bool
    info: dict[str, Any]


class BaseEnv(ABC):
    """Base class of envs with DI-engine's API. Subclasses also provide ``observation_space`` and ``action_space``.

    A step that is ``done`` only because time ran out sets ``info['TimeLimit.truncated']``.
    """

    def __init__(self, cfg: Any = None) -> None:
        self._cfg = cfg

    @abstractmethod
    def reset(self) -> Any:
        """Start an episode and return its first observation."""

    @abstractmethod
    def step(self, action: Any) -> BaseEnvTimestep: ...

    @abstractmethod
    def seed(self, seed: int, dynamic_seed: bool = True) -> None:
        """Seed the episodes to come. Without ``dynamic_seed``, each starts from this same seed."""

    def close(self) -> None:  # noqa: B027
        """Release what the env holds."""

    def random_action(self) -> np.ndarray:
        return np.atleast_1d(self.action_space.sample())  # type: ignore[attr-defined]


class FromOldGym(gym.Env):
    """Gymnasium adapter for an env of the ``gym`` package, from before or after its API changed in 0.26."""

    def __init__(self, env: Any) -> None:
        self.inner = env
        self.metadata = {"render_modes": ["rgb_array"] if hasattr(env, "render") else []}
        self.observation_space = as_gymnasium_space(env.observation_space)
        self.action_space = as_gymnasium_space(env.action_space)
        if hasattr(env, "action_masks"):
            self.action_masks = env.action_masks

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:  # noqa: ARG002
        if not hasattr(self.inner, "seed"):
            return self.inner.reset(seed=seed)
        if seed is not None:
            self.inner.seed(seed)
        return self.inner.reset(), {}

    def step(self, action: Any) -> Any:
        result = self.inner.step(action)
        if len(result) == 5:
            return result
        obs, reward, done, info = result
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return obs, np.asarray(reward).item(), bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        if isinstance(self.inner, BaseEnv) or not hasattr(self.inner, "seed"):
            return self.inner.render()  # type: ignore[union-attr]
        return self.inner.render(mode="rgb_array")

    def close(self) -> None:
        self.inner.close()


class FromBaseEnv(FromOldGym):
    """Gymnasium adapter for a ``BaseEnv``."""

    def __init__(self, env: Any) -> None:
        if getattr(env, "action_space", None) is None:
            # Many of DI-engine's envs learn their spaces in the first reset.
            env.seed(0)
            env.reset()
        super().__init__(env)

    def step(self, action: Any) -> Any:
        return super().step(action if isinstance(action, dict | tuple) else np.atleast_1d(action))


def as_gymnasium(env: Any) -> gym.Env:
    if isinstance(env, gym.Env):
        return env
    if isinstance(env, BaseEnv):
        return FromBaseEnv(env)
    if all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
        return FromOldGym(env)
    raise UsageTypeError(f"Expected a Gymnasium env or a BaseEnv, not {type(env).__name__}.")
