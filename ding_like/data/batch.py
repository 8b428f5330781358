"""The two shapes in which transitions travel."""

from typing import NamedTuple

import numpy as np
from torch import Tensor


class Rollout(NamedTuple):
    """Consecutive steps: [T, N, ...] from N envs, or [T, ...] for one episode.

    ``next_obs`` is always the true successor, never the first observation of the next episode.
    """

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Batch(dict[str, Tensor]):
    """Named tensors with one row per transition, also readable as attributes."""

    def __getattr__(self, name: str) -> Tensor:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def rows(self, index: Tensor) -> "Batch":
        return Batch({name: column.index_select(0, index) for name, column in self.items()})
