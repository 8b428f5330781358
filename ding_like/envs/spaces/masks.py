"""Action masks: where an env keeps them, and their one form inside the library."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.spaces.tree import arrays_in
from ding_like.utils.errors import UsageError

MASK = "action_mask"


def in_space(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Dict) and MASK in space.spaces


def has_masks(env: gym.Env) -> bool:
    """May reset the env, as nothing else shows what its info holds."""
    return in_space(env.observation_space) or env.has_wrapper_attr("action_masks") or MASK in env.reset(seed=0)[1]


class Masks:
    """A mask is a row of booleans, true where an option is allowed, for one choice after another."""

    def __init__(self, discrete_sizes: list[int], frames: int) -> None:
        self.size, self._discrete_sizes, self._frames = sum(discrete_sizes), discrete_sizes, frames
        self._starts = np.cumsum([0, *discrete_sizes[:-1]])

    def read(self, obs: Any, other: Any, *, ended: bool = False) -> np.ndarray | None:
        """The mask in ``other``, or else the one in ``obs``, if there is any."""
        if other is not None:
            parts = [part.ravel() for part in arrays_in(other)]
        elif isinstance(obs, Mapping) and MASK in obs:
            parts = [part.reshape(self._frames, -1)[-1] for part in arrays_in(obs[MASK])]
        else:
            return None
        mask = np.concatenate(parts) != 0
        if mask.size != self.size:
            raise UsageError(
                f"An action mask needs {self.size} entries, one per option of each choice ({self._discrete_sizes}), "
                f"but has {mask.size}. cfg.env.action_mask=False ignores masks."
            )
        if not (possible := np.logical_or.reduceat(mask, self._starts)).all():
            if not ended:
                raise UsageError("An action mask allows no action, though the episode goes on. Allow one, or end it.")
            mask |= np.repeat(
                ~possible, self._discrete_sizes
            )  # so that a time limit still has a value to bootstrap from
        return mask
