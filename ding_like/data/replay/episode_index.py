"""Finds the other rows of a row's episode, in a ring buffer that holds the steps of many envs in turn."""

from typing import NamedTuple

import numpy as np

from ding_like.data.batch import Rollout
from ding_like.data.replay.ring import RingBuffer
from ding_like.utils.arrays import to_numpy

# A row's key is its episode in the high bits, and in the low ones how many rows after that one's first it came.
_LOW_BITS = 30
_LONGEST_EPISODE = 10_000  # steps. Longer ones are cut, since the keys of those under way are sorted again and again.


class EpisodeRows(NamedTuple):
    """Places in the order of episodes: of rows, and of the first and the last row that is held of their episodes."""

    own: np.ndarray
    first: np.ndarray
    last: np.ndarray


class EpisodeIndex:
    """An episode is known by the number of its first row, which the ring holds in its column ``episode``.

    The index is the sorted keys of the rows. It follows from that column, and so is not saved.
    """

    def __init__(self) -> None:
        self._under_way: np.ndarray | None = None  # each env's episode, or -1 if its next step begins one
        self._keys = np.zeros(0, np.int64)  # with room to grow
        self._size = 0
        self._indexed = 0  # the rows before this number have keys

    def end_episodes(self) -> None:
        self._under_way = None

    def episodes_of(self, rollout: Rollout, first_row: int) -> np.ndarray:
        """The column ``episode`` for the valid steps of a rollout that is about to be stored."""
        ended = to_numpy(rollout.terminated | rollout.truncated)
        valid = np.ones_like(ended) if rollout.valid is None else to_numpy(rollout.valid)
        numbers = first_row - 1 + valid.cumsum().reshape(valid.shape)
        longest = min(_LONGEST_EPISODE * ended.shape[1], 2 ** (_LOW_BITS - 1))
        episodes = np.empty_like(numbers)
        under_way = np.full(ended.shape[1], -1) if self._under_way is None else self._under_way
        for t, number in enumerate(numbers):
            episodes[t] = np.where((under_way < 0) | (number - under_way >= longest), number, under_way)
            under_way = np.where(ended[t], -1, episodes[t])
        self._under_way = under_way
        return episodes[valid]

    def find(self, ring: RingBuffer, index: np.ndarray) -> EpisodeRows:
        """For the rows at these indices of the ring."""
        oldest = ring.written - len(ring)
        self._catch_up(ring, oldest)
        rows = oldest + (index - oldest) % ring.capacity
        episodes = ring.read_array("episode", index)
        keys = self._keys[: self._size]
        return EpisodeRows(
            keys.searchsorted(_keys(episodes, rows)),
            keys.searchsorted(_keys(episodes, np.maximum(episodes, oldest))),
            keys.searchsorted((episodes + 1) << _LOW_BITS) - 1,
        )

    def index_at(self, ring: RingBuffer, places: np.ndarray) -> np.ndarray:
        """The indices in the ring of places that ``find`` has just given, or of any between those."""
        return _rows(self._keys[places]) % ring.capacity

    def _catch_up(self, ring: RingBuffer, oldest: int) -> None:
        rows = np.arange(max(self._indexed, oldest), ring.written)
        if not len(rows):
            return
        self._indexed = ring.written
        new = _keys(ring.read_array("episode", rows % ring.capacity), rows)
        if self._size + len(new) > len(self._keys):
            held = self._keys[: self._size]
            held = held[_rows(held) >= oldest]
            self._size = len(held)
            self._keys = np.resize(held, 2 * (len(held) + len(new)))
        start = self._keys[: self._size].searchsorted(new.min())
        self._keys[self._size : self._size + len(new)] = new
        self._size += len(new)
        self._keys[start : self._size].sort(kind="stable")  # which is fast on keys that are mostly in order


def _keys(episodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (episodes << _LOW_BITS) + rows - episodes


def _rows(keys: np.ndarray) -> np.ndarray:
    return (keys >> _LOW_BITS) + (keys & (2**_LOW_BITS - 1))
