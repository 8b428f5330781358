"""The wrapper that allows for common slips in a custom env's ``reset`` and ``step``, and names the others."""

import itertools
import traceback
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs import results
from ding_like.envs.layers import layers
from ding_like.envs.spaces.observations import Leaf
from ding_like.utils.errors import UsageError

_GYMNASIUM = Path(gym.__file__).parent
_RESET_KEYWORDS = ("seed", "options")
# What Python and Gymnasium's checker say when a wrapper gets results of the wrong form.
_SIGNS_OF_A_SLIP = ("unpack", "NoneType", "returned by", "step result")


class _LenientReset:
    """Proxy for an env, whose ``reset`` takes ``seed`` and ``options`` even if the env's does not."""

    def __init__(self, env: Any) -> None:
        lacking = {name for name in _RESET_KEYWORDS if not results.takes(env.reset, name)}
        # A `reset(**kwargs)` may hand its keywords to one that lacks some, so it gets only those that say something.
        unnamed = {name for name in _RESET_KEYWORDS if not results.takes(env.reset, name, by_name=True)}
        vars(self).update(_proxied=env, _lacking=lacking, _unnamed=unnamed)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as `copy` and `pickle` ask of an empty instance
            raise AttributeError(name)
        return getattr(self._proxied, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._proxied, name, value)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        env = self._proxied
        left_out = {name for name in self._unnamed & kwargs.keys() if name in self._lacking or kwargs[name] is None}
        if "seed" in left_out and kwargs["seed"] is not None and callable(getattr(env.unwrapped, "seed", None)):
            env.unwrapped.seed(kwargs["seed"])
        result = env.reset(*args, **{name: value for name, value in kwargs.items() if name not in left_out})
        return results.as_reset_pair(result, env.observation_space) if left_out else result


class MendSlips(gym.Wrapper):
    """Wrapper that mends an env's results where their meaning is clear, and else raises an error that names the fix."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = env.observation_space
        # Any other observation is checked as it is packed.
        self._leaf = Leaf((), space, frames=1) if isinstance(space, gym.spaces.Box) else None
        self._outermost = _LenientReset(env)
        self._layers: list[Any] = []
        self._stand_ins: list[tuple[gym.Wrapper, Any, Any]] = []  # a wrapper, the env inside it, and its proxy

    def _find_stand_ins(self) -> None:
        """A proxy goes under each wrapper that may pass a keyword to a ``reset`` that lacks it."""
        now = layers(self.env, into_adapters=False)
        if list(map(id, now)) == list(map(id, self._layers)):  # a wrapper may have replaced its env
            return
        self._layers = now
        self._stand_ins = [
            (wrapper, inner, _LenientReset(inner))
            for wrapper, inner in itertools.pairwise(now)
            if not all(
                results.takes(inner.reset, name, by_name=_passes_all_keywords(wrapper)) for name in _RESET_KEYWORDS
            )
        ]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._find_stand_ins()
        for layer, _, proxy in self._stand_ins:
            layer.env = proxy
        try:
            result = self._outermost.reset(seed=seed, options=options)
        except (TypeError, ValueError, AssertionError) as error:
            _blame_the_env(error, "reset", "(obs, info)")
            raise
        finally:  # the wrappers may be the user's own instances
            for layer, inner, proxy in self._stand_ins:
                if layer.env is proxy:
                    layer.env = inner
        obs, info = results.as_reset_pair(result, self.observation_space)
        return self._checked(obs, "reset"), info

    def step(self, action: Any) -> Any:
        try:
            result = self.env.step(action)
        except (TypeError, ValueError, AssertionError) as error:
            _blame_the_env(error, "step", results.STEP_VALUES)
            raise
        try:
            obs, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            obs, reward, terminated, truncated, info = results.with_cost_in_info(result)
        return (
            self._checked(obs, "step"),
            reward if type(reward) is float else results.as_reward(reward),
            terminated if type(terminated) is bool else results.as_flag(terminated, "terminated"),
            truncated if type(truncated) is bool else results.as_flag(truncated, "truncated"),
            info if type(info) is dict else results.as_info(info),
        )

    def _checked(self, obs: Any, method: str) -> Any:
        leaf = self._leaf
        if leaf is None or (type(obs) is np.ndarray and obs.dtype == leaf.dtype and obs.shape == leaf.shape):
            return obs
        try:
            return leaf.checked(obs, loose=True)
        except UsageError as error:
            raise results.wrong_observation(method, error) from None


def _passes_all_keywords(wrapper: gym.Wrapper) -> bool:
    return str(getattr(wrapper.reset, "__module__", "")).startswith(("gymnasium.", "ding_like."))


def _blame_the_env(error: Exception, method: str, values: str) -> None:
    """Raise in place of an ``error`` that one of Gymnasium's wrappers met in the results of the env inside it."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_in_a_wrapper = Path(last.filename).is_relative_to(_GYMNASIUM) and method in last.name
    if is_in_a_wrapper and any(sign in str(error) for sign in _SIGNS_OF_A_SLIP):
        raise UsageError(
            f"The env's {method}() returned what Gymnasium's wrapper around it cannot read ({error}). "
            f"Return {values}, where info is a dict."
        ) from error
