"""Prioritised experience replay, or PER (Schaul et al., 2016)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.config.common import PriorityBuffer
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.buffer import ReplayBuffer
from ding_like.data.replay.frames import FrameStore

_FAN_OUT = 32  # a wide tree takes few NumPy calls: four levels hold a million rows


class SumTree:
    """Sum tree that samples rows in proportion to their weights, in logarithmic time."""

    def __init__(self, capacity: int) -> None:
        self._levels: list[np.ndarray] = []  # leaves first; each level is [nodes above, fan-out]
        while not self._levels or capacity > 1:
            capacity = -(-capacity // _FAN_OUT)
            self._levels.append(np.zeros((capacity, _FAN_OUT)))

    def get(self, index: np.ndarray | slice) -> np.ndarray:
        return self._levels[0].reshape(-1)[index]

    def set(self, index: np.ndarray, weight: np.ndarray | float) -> None:
        for level in self._levels:
            level.reshape(-1)[index] = weight
            index = index // _FAN_OUT
            weight = level[index].sum(1)

    def fill(self, weights: np.ndarray) -> None:
        """Set the first rows of an empty tree."""
        for level in self._levels:
            level.reshape(-1)[: len(weights)] = weights
            weights = level.sum(1)

    def find(self, quantile: np.ndarray) -> np.ndarray:
        """The rows at these points, in [0, 1), of the cumulative weight."""
        rows = np.arange(len(quantile))
        index = np.zeros_like(rows)
        remaining = quantile * self._levels[-1].sum()
        for level in reversed(self._levels):
            weights = level[index]
            cumulative = weights.cumsum(1)
            # Rounding must not carry a search past the last child that has any weight.
            remaining = np.minimum(remaining, cumulative[:, -1] * (1 - 1e-12))
            child = (cumulative <= remaining[:, None]).sum(1)
            remaining = np.maximum(remaining - (cumulative[rows, child] - weights[rows, child]), 0)
            index = index * _FAN_OUT + child
        return index


class PrioritizedReplayBuffer(ReplayBuffer):
    """Prioritised replay buffer, which samples rows in proportion to ``|TD error| ** alpha``.

    New rows get the highest priority seen so far. With ``weighted``, batches carry importance-sampling weights.
    """

    def __init__(
        self,
        cfg: PriorityBuffer,
        device: torch.device,
        gamma: float,
        nstep: int,
        weighted: bool,
        frames: FrameStore | None = None,
        extras: Sequence[str] = (),
    ) -> None:
        super().__init__(cfg.replay_buffer_size, device, gamma, nstep, frames, extras)
        self._cfg = cfg
        self._weighted = weighted
        self._tree = SumTree(self.capacity)
        self._max_priority = 1.0
        self._draws = 0

    def add(self, rows: Rollout) -> None:
        self._tree.set(np.arange(self.written, self.written + rows.size) % self.capacity, self._max_priority)
        dropped = self.dropped
        super().add(rows)
        if self.dropped:
            self._tree.set(np.arange(max(dropped, self.written - self.capacity), self.dropped) % self.capacity, 0)

    def sample_indices(self, size: int, generator: Generator) -> Batch:
        jitter = torch.rand(size, generator=generator, device=self.device).cpu().numpy()
        index = self._tree.find((np.arange(size) + jitter) / size)
        drawn = Batch(index=torch.as_tensor(index, device=self.device))
        if self._weighted:
            beta = self._cfg.beta + (1 - self._cfg.beta) * min(self._draws / self._cfg.anneal_step, 1)
            weight = self._tree.get(index) ** -beta
            drawn["weight"] = torch.as_tensor(weight / weight.max(), dtype=torch.float32, device=self.device)
        self._draws += 1
        return drawn

    def update_priorities(self, drawn: Batch, td_error: Tensor | None) -> None:
        assert td_error is not None
        priority = (np.abs(td_error.cpu().numpy().astype(np.float64)) + 1e-6) ** self._cfg.alpha
        if np.isfinite(priority).all():  # a diverged run is reported by the loop, with its cause
            self._tree.set(drawn.index.cpu().numpy(), priority)
            self._max_priority = max(self._max_priority, float(priority.max()))

    def state_dict(self) -> dict[str, Any]:
        priorities = torch.from_numpy(self._tree.get(slice(self.written)))
        return {**super().state_dict(), "priorities": priorities, "highest": self._max_priority, "draws": self._draws}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._tree.fill(state["priorities"].numpy())
        self._max_priority = state["highest"]
        self._draws = state["draws"]
