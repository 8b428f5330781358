"""Between an env's spaces and the arrays that a policy works with."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ding_like.config.common import ActionKind
from ding_like.envs.space_format import describe_space

_MOST_CHANNELS = 4


class Observations:
    """How observations are stored: a Box as it is, any other space as Gymnasium flattens it (one-hot)."""

    def __init__(self, space: spaces.Space) -> None:
        describe_space(space)  # refuses spaces of no fixed size
        self.space = space
        self.is_box = isinstance(space, spaces.Box)
        self.shape: tuple[int, ...] = space.shape or () if self.is_box else (spaces.flatdim(space),)
        self.dtype = np.dtype(space.dtype if self.is_box else np.float32)
        self.is_image = len(self.shape) == 3
        self.channels_last = self.is_image and self.shape[2] <= _MOST_CHANNELS and self.shape[2] < self.shape[0]
        self.is_pixels = self.is_image and self.dtype == np.uint8 and getattr(space, "high", np.zeros(1)).max() == 255

    @property
    def model_shape(self) -> int | list[int]:
        if not self.is_image:
            return math.prod(self.shape)
        return [self.shape[2], *self.shape[:2]] if self.channels_last else list(self.shape)

    def array(self, obs: Any) -> np.ndarray:
        """One observation as it is stored. It may share memory with ``obs``."""
        array = np.asarray(obs if self.is_box else spaces.flatten(self.space, obs), self.dtype)
        if array.shape != self.shape:
            raise ValueError(f"Expected one observation of shape {self.shape}, but got shape {array.shape}.")
        return array

    def rows(self, observations: Sequence[Any]) -> Sequence[Any]:
        """Observations in a form that can be assigned to rows of an array."""
        return observations if self.is_box else [self.array(obs) for obs in observations]


class Actions:
    """Turns a policy's output into actions of the env's space.

    With ``scale``, [-1, 1] is stretched over each bounded dimension. Results are always clipped to the bounds.
    """

    kind: ActionKind
    bounded = True

    def __init__(self, space: spaces.Space, scale: bool = False) -> None:
        self.space = space
        if isinstance(space, spaces.Discrete):
            self.kind, self.size, self._start = "discrete", int(space.n), int(space.start)
        elif isinstance(space, spaces.Box):
            self.kind, self.size, self._box = "continuous", math.prod(space.shape), space
            bounded = space.bounded_below & space.bounded_above
            self.bounded = bool(bounded.all())
            low, high = (np.where(bounded & scale, b, np.float64(d)) for b, d in ((space.low, -1), (space.high, 1)))
            self._centre, self._radius = low / 2 + high / 2, high / 2 - low / 2
        else:
            raise ValueError(f"The action space {space} is not supported. Use Discrete or Box, or wrap the env.")

    def to_env(self, actions: np.ndarray) -> Any:
        """A batch of policy outputs as a sequence of env actions."""
        if self.kind == "discrete":
            return (actions + self._start if self._start else actions).tolist()
        box = self._box
        moved = actions.reshape(-1, *box.shape) * self._radius + self._centre
        if box.dtype.kind != "f":  # type: ignore[union-attr]
            moved = np.rint(moved)
        return np.minimum(np.maximum(moved, box.low), box.high).astype(box.dtype)
