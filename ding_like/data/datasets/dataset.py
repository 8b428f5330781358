"""Transitions as arrays, in the env's own units."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.data.datasets.summary import Summary

MASKS = ("action_mask", "next_action_mask")
COLUMNS = ("obs", "action", "reward", "next_obs", "terminated", "truncated", *MASKS)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """``function`` of an array, or of each in dicts and tuples of them."""
    if isinstance(value, Mapping):
        return {key: mapped(function, value[key]) for key in value}
    if isinstance(value, tuple):
        return tuple(mapped(function, part) for part in value)
    return None if value is None else function(value)


def named(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, Mapping | tuple):
        for key in value if isinstance(value, Mapping) else range(len(value)):
            yield from named(f"{name}/{key}", value[key])
    elif value is not None:
        yield name, value


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """One row per transition, episodes contiguous. Fields can also be read as ``dataset['obs']``.

    Observations and actions of a Dict or Tuple space are dicts and tuples of arrays. A space that the source does not
    state is None. Make one with ``load_dataset``.
    """

    obs: Any
    action: Any
    reward: np.ndarray
    next_obs: Any
    terminated: np.ndarray
    truncated: np.ndarray
    observation_space: gym.Space | None = None
    action_space: gym.Space | None = None
    env_id: str | None = None
    action_mask: np.ndarray | None = None
    next_action_mask: np.ndarray | None = None
    frames: int = field(default=1, kw_only=True)  # stacked in each observation
    _doubts: tuple[str, ...] = field(default=(), kw_only=True)  # what only the env can settle

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} transitions, env_id={self.env_id!r})"

    def summary(self) -> Summary:
        """Episodes, their returns and a histogram of those. It prints as a few lines of text."""
        starts = episode_starts(self)
        returns, lengths = np.add.reduceat(self.reward.astype(np.float64), starts), np.diff(starts, append=len(self))
        return Summary(len(self), len(starts), int(self.terminated.sum()), returns, lengths)

    def to_minari(self, dataset_id: str) -> Any:
        """Store it under an id such as ``'mine/pendulum-v0'`` in Minari's folder, and return Minari's dataset."""
        from ding_like.data.datasets.minari import write_minari

        return write_minari(self, dataset_id)


def episode_starts(dataset: Dataset) -> np.ndarray:
    return np.flatnonzero(np.r_[True, (dataset.terminated | dataset.truncated)[:-1]])


def arrays_of(dataset: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    return (each for column in COLUMNS for each in named(column, dataset[column]))


def take(dataset: Dataset, rows: Any) -> Dataset:
    return replace(dataset, **{column: mapped(lambda array: array[rows], dataset[column]) for column in COLUMNS})


def fingerprint(dataset: Dataset) -> str:
    """Of the values as training sees them, in float32."""
    digest = hashlib.sha256()
    for name, array in arrays_of(dataset):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None).data)
    return digest.hexdigest()
