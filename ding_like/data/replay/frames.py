"""Images, or any observations, in replay, each stored once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding_like.data.batch import Rollout
from ding_like.data.replay.ring import RingBuffer
from ding_like.envs.spaces.observations import Observations
from ding_like.utils.errors import UsageError

_SPARE_BYTES = 2**28


def _layout(observations: Observations, capacity: int, compact: bool) -> tuple[int, int, int]:
    """Frames in an observation, bytes in a frame, and places for frames."""
    depth = 1 if observations.is_packed else observations.frames  # a packed row cannot be sliced into frames
    frame_bytes = observations.stored_bytes // depth
    return (
        depth,
        frame_bytes,
        capacity + max(capacity // 32, 0 if compact else min(capacity, _SPARE_BYTES // frame_bytes)),
    )


class FrameStore:
    """Stands between a replay and its observations, of which the replay then holds only frame numbers.

    A step adds one frame, and an episode one more. Those extra frames have spare room, 256 MB or 3% of the buffer.
    If very short episodes overflow it, the oldest transitions go early. ``compact`` leaves only the 3%, and stores no
    frame after a true end, which no target reads.
    """

    def __init__(self, observations: Observations, capacity: int, device: torch.device, compact: bool = False) -> None:
        self._compact, (self._depth, _, places) = compact, _layout(observations, capacity, compact)
        self._shape, self._capacity = observations.shape, capacity
        self.ring = RingBuffer(places, device)
        self._latest: dict[int, tuple[np.ndarray, list[int]]] = {}  # each env's newest observation, and its numbers
        self._oldest = np.zeros(capacity, np.int64)  # for each row: it and later ones use no frame before this one
        self._rows = self.rows_lost = 0

    @staticmethod
    def bytes_for(observations: Observations, capacity: int, compact: bool = False) -> int:
        depth, frame_bytes, places = _layout(observations, capacity, compact)
        return places * frame_bytes + capacity * 8 * (2 * depth + 1)

    def end_episodes(self) -> None:
        self._latest.clear()

    def add(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """Store what is new, and give ``obs`` and ``next_obs`` of the real steps as places, [rows, depth] each."""
        ring, rows, envs = self.ring, list[list[list[int]]](), range(rollout.reward.shape[1])
        if not ring.columns:
            ring.capacity += 2 * (self._depth + 1) * len(envs)  # the frames from before the oldest step
        for t, both in enumerate(zip(rollout.obs, rollout.next_obs, strict=True)):
            if self._compact:
                ends = rollout.terminated[t].reshape(-1, *[1] * len(self._shape))
                both = both[0], np.where(ends, *both)
            real = [env for env in envs if rollout.valid is None or rollout.valid[t, env]]
            self._latest = {env: self._latest[env] for env in real if env in self._latest}
            step = [self._step(env, *(column[env].reshape(self._depth, -1) for column in both)) for env in real]
            if step:
                self._oldest[np.arange(self._rows, self._rows + len(step)) % self._capacity] = np.min(step)
            self._rows += len(step)
            rows += step
        self._count_lost()
        places = np.array(rows) % ring.capacity
        return places[:, 0], places[:, 1]

    def _step(self, env: int, obs: np.ndarray, next_obs: np.ndarray) -> list[list[int]]:
        """Frames are shared only where they are seen to be equal, so no guess about episode ends can go wrong."""
        latest, numbers = self._latest.get(env, (None, []))
        if latest is None or not np.array_equal(obs, latest):
            numbers = self._store(obs)
        shifted = np.array_equal(next_obs[:-1], obs[1:])
        if self._compact and np.array_equal(next_obs, obs):
            following = numbers
        else:
            following = numbers[1:] + self._store(next_obs[-1:]) if shifted else self._store(next_obs)
        self._latest[env] = next_obs, following
        return [numbers, following]

    def _store(self, frames: np.ndarray) -> list[int]:
        numbers = []
        for place, frame in enumerate(frames):
            if not place or not np.array_equal(frame, frames[place - 1]):  # an episode's first stack repeats one frame
                self.ring.append({"obs": frame[None]})
            numbers.append(self.ring.written - 1)
        return numbers

    def _count_lost(self) -> None:
        gone, first = self.ring.written - self.ring.capacity, max(self.rows_lost, self._rows - self._capacity)
        while first < self._rows and self._oldest[first % self._capacity] < gone:
            self.rows_lost = first = first + 1
        if first == self._rows:
            raise UsageError("replay_buffer_size is too small to hold the frames of one step of all envs. Raise it.")

    def read(self, places: Tensor) -> Tensor:
        return self.ring.columns.obs.index_select(0, places.flatten()).view(-1, *self._shape)

    def state_dict(self) -> dict[str, Any]:
        oldest = torch.from_numpy(self._oldest[: self._rows])
        return {**self.ring.state_dict(), "oldest": oldest, "rows": self._rows, "rows_lost": self.rows_lost}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.ring.load_state_dict(state)
        self._rows, self.rows_lost = state["rows"], state["rows_lost"]
        self._oldest[: self._rows] = state["oldest"].numpy()
