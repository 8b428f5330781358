"""The statistics that an env's wrappers learn, such as a running mean: finding, reading and restoring them."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.copies.graph import is_own
from ding_like.envs.layers import layers

_Slot = tuple[Any, str]  # an object, and the name of one of its attributes
_SWITCH = "_update_running_mean"  # of Gymnasium's normalising wrappers
_ENOUGH_SAMPLES = 1000
_NUMBERS = (int, float, np.number, np.ndarray)


def _is_moments(thing: Any) -> bool:
    """Whether it is like Gymnasium's or Stable-Baselines3's ``RunningMeanStd``."""
    return not isinstance(thing, gym.Env) and {"mean", "var", "count"} <= getattr(thing, "__dict__", {}).keys()


def _slots(env: Any) -> Iterator[tuple[str, _Slot]]:
    """The numbers in each layer and in its helpers, under names that are the same in another such env."""
    seen: list[str] = []
    for layer in reversed(layers(env)):
        kind = type(layer).__name__
        prefix = kind + "'" * seen.count(kind)
        seen.append(kind)
        for name, value in getattr(layer, "__dict__", {}).items():
            if _is_moments(value) or (is_own(value) and hasattr(value, "__dict__") and not hasattr(value, "step")):
                for key in (key for key, number in vars(value).items() if isinstance(number, _NUMBERS)):
                    yield f"{prefix}.{name}.{key}", (value, key)
            elif name == _SWITCH or (is_own(layer) and isinstance(value, _NUMBERS)):
                yield f"{prefix}.{name}", (layer, name)


def numbers_in(env: Any) -> dict[str, Any]:
    return {name: copy.copy(getattr(*slot)) for name, slot in _slots(env)}


def moments_in(env: Any) -> list[str]:
    """The names of the numbers that belong to running moments."""
    return [name for name, (holder, key) in _slots(env) if _is_moments(holder) or key == _SWITCH]


def learning_layer(env: Any) -> str | None:
    """The name of a layer that updates running moments."""
    for layer in layers(env):
        holds = any(map(_is_moments, getattr(layer, "__dict__", {}).values()))
        if holds and getattr(layer, "update_running_mean", True):
            return type(layer).__name__
    return None


class Statistics:
    """The learned numbers of one env instance, by name."""

    def __init__(self, env: Any, names: list[str]) -> None:
        self.env = env
        self.names = names

    def freeze(self) -> list[str]:
        """Stop the updates of the wrappers that have a switch for it and have seen enough, and give their names."""
        running = [
            layer
            for layer in layers(self.env)
            if getattr(layer, "__dict__", {}).get(_SWITCH)
            and all(value.count >= _ENOUGH_SAMPLES for value in vars(layer).values() if _is_moments(value))
        ]
        for layer in running:
            layer.update_running_mean = False
        return [type(layer).__name__ for layer in running]

    def read(self) -> dict[str, Any]:
        """As plain data, which a checkpoint can hold."""
        slots = dict(_slots(self.env))
        return {name: np.asarray(getattr(*slots[name])).tolist() for name in self.names if name in slots}

    def write(self, values: Mapping[str, Any]) -> list[str]:
        """The reverse of ``read``. It gives the names for which the env has no place."""
        return write_statistics(self.env, values)


def write_statistics(env: Any, values: Mapping[str, Any]) -> list[str]:
    """Put ``Statistics.read``'s result into an env, and give the names for which it has no place."""
    slots = dict(_slots(env))
    for name in values.keys() & slots.keys():
        old, new = getattr(*slots[name]), values[name]
        if name.endswith(_SWITCH):
            new = old and new  # what the user has frozen stays so
        if isinstance(old, np.ndarray | np.floating) and old.dtype.kind == "f":
            new = np.array(new, old.dtype)
        setattr(*slots[name], np.array(new) if isinstance(new, list) else new)
    return [name for name in values if name not in slots]


class FollowStatistics(gym.Wrapper):
    """Wrapper that starts each episode with the statistics that another env has learned."""

    def __init__(self, env: gym.Env, source: Statistics) -> None:
        super().__init__(env)
        self._source = source

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        write_statistics(self.env, self._source.read())
        return self.env.reset(seed=seed, options=options)
