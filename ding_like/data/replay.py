"""Replay of transitions, with n-step returns."""

import numpy as np
import torch

from ding_like.data.batch import Batch, Rollout
from ding_like.data.ring import Ring


class Replay(Ring):
    """Batches hold ``obs``, ``action``, ``reward``, ``next_obs`` and ``discount``, such that the target is
    ``reward + discount * value(next_obs)`` whatever ``nstep`` is and however the episode ended.

    Each row links to the next row of its episode, or to itself if there is none yet. A link points at a newer
    row, so it outlives its source.
    """

    def __init__(self, capacity: int, device: torch.device, gamma: float, nstep: int = 1) -> None:
        super().__init__(capacity, device)
        self.gamma, self.nstep = gamma, nstep
        self._open = np.zeros(0, bool)  # per env: whether its newest row waits for a successor

    def add(self, rows: Rollout) -> None:
        size, n_env = rows.reward.size, rows.reward.shape[1]
        columns = {
            "obs": rows.obs.reshape(size, *rows.obs.shape[2:]),
            "action": rows.action.reshape(size, *rows.action.shape[2:]),
            "reward": rows.reward.reshape(size),
            "next_obs": rows.next_obs.reshape(size, *rows.obs.shape[2:]),
            "discount": np.where(rows.terminated.reshape(size), 0.0, self.gamma),
        }
        if self.nstep > 1:
            columns["link"] = self._link(~(rows.terminated | rows.truncated), n_env)
        self.append(columns)

    def _link(self, goes_on: np.ndarray, n_env: int) -> np.ndarray:
        new = np.arange(self.written, self.written + goes_on.size)
        waiting = new[: len(self._open)][self._open]
        if len(waiting) and n_env < self.capacity:
            self.write("link", (waiting - n_env) % self.capacity, waiting % self.capacity)
        self._open = goes_on[-1].copy()
        goes_on[-1] = False
        return (new + n_env * goes_on.reshape(-1)) % self.capacity

    def cut(self) -> None:
        self._open = self._open[:0]

    def gather(self, drawn: Batch) -> Batch:
        def read(name: str, index: torch.Tensor) -> torch.Tensor:
            return self.columns[name].index_select(0, index)

        first = last = drawn.index
        reward, discount = read("reward", first), read("discount", first)
        for _ in range(self.nstep - 1):
            following = read("link", last)
            goes_on = following != last
            reward = torch.where(goes_on, torch.addcmul(reward, discount, read("reward", following)), reward)
            discount = torch.where(goes_on, discount * read("discount", following), discount)
            last = following
        obs, action, next_obs = read("obs", first), read("action", first), read("next_obs", last)
        return Batch(obs=obs, action=action, reward=reward, next_obs=next_obs, discount=discount)
