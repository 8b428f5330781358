"""Action masks: finding them in an env's observation, info or ``action_masks()``, and flattening them."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.spaces.tree import arrays_in
from ding_like.utils.errors import UsageError

MASK = "action_mask"


def in_space(space: gym.Space) -> bool:
    """Whether the action mask is part of this observation space."""
    return isinstance(space, gym.spaces.Dict) and MASK in space.spaces


def has_masks(env: gym.Env) -> bool:
    """Whether the env gives action masks. This may reset it, as nothing else shows what its info holds."""
    return in_space(env.observation_space) or env.has_wrapper_attr("action_masks") or MASK in env.reset(seed=0)[1]


class Masks:
    """Reader of action masks, which flattens them into one row of booleans that is true for allowed options.

    The row holds the options of each categorical variable in turn.
    """

    def __init__(self, discrete_sizes: list[int], frames: int) -> None:
        self.size = sum(discrete_sizes)
        self._discrete_sizes = discrete_sizes
        self._frames = frames
        self._starts = np.cumsum([0, *discrete_sizes[:-1]])

    def allow_something(self, masks: np.ndarray) -> bool:
        """Whether each row of ``masks`` allows an option of each choice."""
        return bool(np.logical_or.reduceat(masks, self._starts, 1).all())

    def read(self, obs: Any, given: Any, *, ended: bool = False) -> np.ndarray:
        """The mask ``given`` by the info or ``action_masks()``, or else the one in ``obs``. An ended env needs none."""
        if given is not None:
            parts = [part.ravel() for part in arrays_in(given)]
        elif isinstance(obs, Mapping) and MASK in obs:
            parts = [part.reshape(self._frames, -1)[-1] for part in arrays_in(obs[MASK])]
        elif ended:
            return np.ones(self.size, bool)
        else:
            raise UsageError(f"The env gave info[{MASK!r}] on reset, but not with this step. Give it every time.")
        mask = np.concatenate(parts) != 0
        if mask.size != self.size:
            raise UsageError(
                f"An action mask needs {self.size} entries, one per option of each choice ({self._discrete_sizes}), "
                f"but has {mask.size}. cfg.env.action_mask=False ignores masks."
            )
        possible = np.logical_or.reduceat(mask, self._starts)
        if not possible.all():
            if not ended:
                raise UsageError("An action mask allows no action, though the episode goes on. Allow one, or end it.")
            # Allow every option, so that a truncated episode still has a value to bootstrap from.
            mask |= np.repeat(~possible, self._discrete_sizes)
        return mask
