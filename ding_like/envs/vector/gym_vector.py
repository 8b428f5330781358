"""Adapter from a Gymnasium ``VectorEnv``, in any autoreset mode, to ``VecEnv``."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ding_like.envs.base_env import IS_SUCCESS, RAW_RETURN
from ding_like.envs.foreign import check_vector_env
from ding_like.envs.requests import EnvRequest, send_to_vector_env
from ding_like.envs.results import as_rewards
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.masks import MASK
from ding_like.envs.spaces.text import without_text
from ding_like.envs.spaces.tree import leaves, put_together, value_at
from ding_like.envs.vector.vec_env import NO_STEP, VecEnv

_INFO_KEYS = (MASK, RAW_RETURN, IS_SUCCESS, "lives")  # the entries that the library itself reads


class SubEnv(gym.Env):
    """Proxy for one env of a vector env, so that single-env wrappers can be applied to it.

    It steps nothing: ``reset`` and ``step`` return the ``result`` that was last assigned.
    """

    def __init__(self, vector: VectorEnv, index: int) -> None:
        self.vector = vector
        self.index = index
        self.metadata = vector.metadata
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self.result: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:  # noqa: ARG002
        return self.result

    def step(self, action: Any) -> Any:  # noqa: ARG002
        return self.result

    def render(self) -> Any:
        frames = self.vector.render()
        return None if frames is None else frames[self.index]


class Unbatcher:
    """Splits a vector env's batched observations and infos into those of each env.

    Unless ``keep_infos``, it saves time by keeping only the info entries that the library reads.
    """

    def __init__(self, vector: VectorEnv, keep_infos: bool = False) -> None:
        check_vector_env(vector)
        self._keep_infos = keep_infos
        self._vector = vector
        self._space = without_text(vector.single_observation_space)
        self._paths = [path for path, _ in leaves(self._space)]
        inner: Any = vector.unwrapped
        self._get_masks: Callable[[], Any] | None = getattr(
            vector, "action_masks", getattr(inner, "action_masks", None)
        )
        if self._get_masks is None and hasattr(inner, "call") and all(inner.call("has_wrapper_attr", "action_masks")):
            self._get_masks = lambda: inner.call("action_masks")

    def reset(self, **arguments: Any) -> list[tuple[Any, dict[str, Any]]]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "EnvPool seeds are fixed")
            return self.states(*self._vector.reset(**arguments))

    def states(self, obs: Any, info: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
        """The ``(obs, info)`` of each env."""
        if self._get_masks and MASK not in info:
            info = {**info, MASK: self._get_masks()}
        return [(self.obs(obs, index), self.info(info, index)) for index in range(self._vector.num_envs)]

    def obs(self, batch: Any, index: int) -> Any:
        if self._paths == [()]:
            return np.array(batch[index])  # a copy, as the batch may be filled again
        return put_together(self._space, (np.array(value_at(batch, path)[index]) for path in self._paths))

    def info(self, batch: dict[str, Any], index: int, *, nested: bool = False) -> dict[str, Any]:
        """One env's info. Gymnasium pairs each ``key`` with a ``_key`` that says which envs have an entry."""
        keys: Sequence[Any] = _INFO_KEYS
        if self._keep_infos or nested:
            presence_keys = {f"_{key}" for key in batch}
            keys = [key for key in batch if key not in presence_keys]
        found = (key for key in keys if key in batch and (f"_{key}" not in batch or batch[f"_{key}"][index]))
        return {key: self._part(batch[key], index) for key in found}

    def _part(self, value: Any, index: int) -> Any:
        if isinstance(value, dict):
            return self.info(value, index, nested=True)
        has_rows = value.ndim > 0 if isinstance(value, np.ndarray) else isinstance(value, list | tuple)
        # A native vector env may also report values that are common to all its envs.
        return value[index] if has_rows and len(value) == self._vector.num_envs else value


def _autoreset_mode(vector: Any) -> AutoresetMode:
    """The attribute comes before ``metadata``, a dict that Gymnasium 1.3 and ale-py share among all envs of a class."""
    while isinstance(vector, gym.vector.VectorWrapper):
        # A wrapper's attribute is only a copy from `metadata`. One that changes the mode has metadata of its own.
        if vector.metadata.get("autoreset_mode") != vector.env.metadata.get("autoreset_mode"):
            return AutoresetMode(vector.metadata.get("autoreset_mode") or _autoreset_mode(vector.env))
        vector = vector.env
    mode = getattr(vector, "autoreset_mode", None) or vector.metadata.get("autoreset_mode")
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP)


class GymVecEnv(VecEnv):
    """Vectorised env backed by a Gymnasium ``VectorEnv``.

    All its envs step together, so those that are not in ``which`` take an allowed action whose result is dropped.
    A reset with a seed resets them all. ``wrap_fn`` applies the wrappers to each ``SubEnv``, packing included.
    """

    def __init__(
        self, vector: VectorEnv, env_spaces: EnvSpaces, wrap_fn: Callable[[gym.Env], gym.Env], keep_infos: bool = False
    ) -> None:
        self._vector = vector
        self._env_spaces = env_spaces
        self._unbatcher = Unbatcher(vector, keep_infos)
        self._mode = _autoreset_mode(vector)
        self._sub_envs = [SubEnv(vector, index) for index in range(vector.num_envs)]
        self.envs = self._open(vector.num_envs, lambda index: wrap_fn(self._sub_envs[index]))
        self._paths = [path for path, _ in leaves(env_spaces.action_space)]
        self._latest: list[Any] = [None] * self.size  # each env's current observation
        self._resetting: set[int] = set()  # the envs whose next step is an autoreset

    def reset(self, which: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        if seeds[0] is not None:
            self._resetting.clear()
            for index, state in enumerate(self._unbatcher.reset(seed=seeds[0])):
                self._begin_episode(index, state)
        return [self._latest[index] for index in which]

    def _begin_episode(self, index: int, state: tuple[Any, dict[str, Any]]) -> Any:
        self._sub_envs[index].result = state
        self._latest[index] = self.envs[index].reset()[0]
        return self._latest[index]

    def step(self, which: Sequence[int], actions: Sequence[Any]) -> list[Any]:
        mode = self._mode
        given = dict(zip(which, actions, strict=True))
        any_action = self._env_spaces.any_action
        all_actions = [given[index] if index in given else any_action(obs) for index, obs in enumerate(self._latest)]
        columns = (np.array([value_at(action, path) for action in all_actions]) for path in self._paths)
        obs, reward, terminated, truncated, info = self._vector.step(
            put_together(self._env_spaces.action_space, columns)
        )

        reward = as_rewards(reward)
        results: list[Any] = []
        ended = np.logical_or(terminated, truncated)
        for index, state in enumerate(self._unbatcher.states(obs, info)):
            if index in self._resetting:
                self._resetting.remove(index)
                results.append((self._begin_episode(index, state), 0.0, False, False, {NO_STEP: True}))
                continue
            restarted = ended[index] and mode == AutoresetMode.SAME_STEP
            next_obs, env_info = self._final(info, index) if restarted else state
            self._sub_envs[index].result = next_obs, float(reward[index]), terminated[index], truncated[index], env_info
            results.append(self.envs[index].step(None))
            self._latest[index] = results[-1][0]
            if restarted:
                self._begin_episode(index, state)
            elif mode == AutoresetMode.NEXT_STEP and any(results[-1][2:4]):  # a wrapper may have taken a further step
                self._resetting.add(index)
        if mode == AutoresetMode.DISABLED and ended.any():
            states = self._unbatcher.reset(options={"reset_mask": ended})
            for index in np.flatnonzero(ended).tolist():
                self._begin_episode(index, states[index])
        return [results[index] for index in which]

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        return send_to_vector_env(self._vector, requests)

    def _final(self, info: dict[str, Any], index: int) -> tuple[Any, dict[str, Any]]:
        """The last observation and info of an episode that was autoreset within the same step."""
        return info["final_obs"][index], self._unbatcher.info(info.get("final_info", {}), index)
