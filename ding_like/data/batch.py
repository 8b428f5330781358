"""The two shapes in which transitions travel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor


class Rollout(NamedTuple):
    """Consecutive steps: [T, N, ...] from N envs, or [T, ...] for one episode.

    ``next_obs`` is always the true successor, never the first observation of the next episode. Where some
    places hold no step, because an env was being reset, ``real`` marks the others; such a place counts as truncated.
    """

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    real: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.reward.size if self.real is None else int(self.real.sum())

    def flat(self, column: np.ndarray) -> np.ndarray:
        """A [T, N, ...] column as one row per real step."""
        return column.reshape(self.reward.size, *column.shape[2:]) if self.real is None else column[self.real]

    @classmethod
    def joined(cls, parts: Sequence["Rollout"]) -> "Rollout":
        real = np.concatenate([np.ones_like(part.truncated) if part.real is None else part.real for part in parts])
        columns = (np.concatenate(column) for column in zip(*(part[:-1] for part in parts), strict=True))
        return cls(*columns)._replace(real=None if real.all() else real)


class Batch(dict[str, Tensor]):
    """Named tensors with one row per transition, also readable as attributes."""

    def __getattr__(self, name: str) -> Tensor:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def rows(self, index: Tensor) -> "Batch":
        return Batch({name: column.index_select(0, index) for name, column in self.items()})
