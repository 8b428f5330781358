"""Transitions in memory: a ``Rollout`` as envs produce them, and a ``Batch`` as a policy learns from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor


@dataclass
class Rollout:
    """Consecutive env steps as arrays: [T, N, ...] from N envs, or [T, ...] for one episode.

    ``next_obs`` is always the true successor, never the first observation of the next episode.
    """

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    # False where a vector env spent the step on a reset; such a place also counts as truncated. None if all are steps.
    valid: np.ndarray | None = None
    # An intrinsic reward, which on-policy algorithms add after they have normalised `reward`.
    bonus: np.ndarray | None = None

    @property
    def size(self) -> int:
        """The number of valid steps."""
        return self.reward.size if self.valid is None else int(self.valid.sum())

    def columns(self) -> dict[str, np.ndarray]:
        """The arrays by name, without the optional ones that are absent."""
        return {name: column for name, column in vars(self).items() if column is not None}

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Rollout":
        return Rollout(**{name: function(column) for name, column in self.columns().items()})

    def flat(self, column: np.ndarray) -> np.ndarray:
        """A [T, N, ...] column as one row per valid step."""
        return column.reshape(self.reward.size, *column.shape[2:]) if self.valid is None else column[self.valid]

    @classmethod
    def joined(cls, parts: Sequence["Rollout"], axis: int = 0) -> "Rollout":
        """One after another in time or, along axis 1, side by side."""
        columns = [{"valid": np.ones_like(part.truncated), **part.columns()} for part in parts]
        joined = {name: np.concatenate([each[name] for each in columns], axis) for name in columns[0]}
        if joined["valid"].all():
            del joined["valid"]
        return cls(**joined)


class Batch(dict[str, Any]):
    """A minibatch: named tensors with one row per transition, also readable as attributes.

    Once preprocessed, the observations of a Dict or Tuple space are a dict of tensors.
    """

    def __getattr__(self, name: str) -> Tensor:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The batch has no {name!r}. It has {', '.join(self)}.") from None

    def rows(self, index: Tensor) -> "Batch":
        return Batch({name: column.index_select(0, index) for name, column in self.items()})
