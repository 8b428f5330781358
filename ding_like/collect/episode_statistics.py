"""The returns and infos of the latest episodes that training has finished."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ding_like.collect.episode_infos import EpisodeInfo, read_info
from ding_like.envs.base_env import RAW_RETURN
from ding_like.utils.arrays import Array, copy_of, is_tensor, namespace
from ding_like.utils.errors import NonFiniteError

RECENT_EPISODES = 20  # over which `train_return` is averaged


class EpisodeStatistics:
    """Sums each env's raw rewards where they are, also on a GPU. Only the latest episodes' are ever read from there."""

    def __init__(self, info_keys: Sequence[str]) -> None:
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.infos: deque[EpisodeInfo] = deque(maxlen=RECENT_EPISODES)
        self._info_keys = info_keys
        self.start_episodes()

    def start_episodes(self) -> None:
        self._running: Array = 0.0

    def add(self, reward: Array, ended: Array, info_at: Callable[[int, int], Mapping[str, Any]]) -> None:
        """Take in [T, N] steps. ``info_at`` gives the info of a step and an env."""
        totals = reward.cumsum(0) + self._running
        if not is_tensor(ended) and not ended.any():
            self._running = totals[-1]
            return
        xp = namespace(totals)
        returns = copy_of(totals)
        before = xp.zeros_like(totals[0])  # each env's total when its episode began
        for t in range(len(ended)) if is_tensor(ended) else ended.any(1).nonzero()[0]:
            returns[t] -= before
            before = xp.where(ended[t], totals[t], before)
        self._running = totals[-1] - before
        latest = xp.argwhere(ended)[-RECENT_EPISODES:]
        for (t, env), total in zip(latest.tolist(), returns[latest[:, 0], latest[:, 1]].tolist(), strict=True):
            info = info_at(t, env)
            self.returns.append(episode_score(total, info))
            self.infos.append(read_info(info, self._info_keys))


def non_finite(what: str, when: str) -> NonFiniteError:
    return NonFiniteError(f"The env gave a NaN or infinite {what} {when}.")


def episode_score(total_reward: float, info: Mapping[str, Any]) -> float:
    """An episode's return. An env that shapes its rewards may report the true one in its last info."""
    score = float(np.asarray(info.get(RAW_RETURN, total_reward)).item())
    if not math.isfinite(score):
        raise non_finite(f"info[{RAW_RETURN!r}]" if RAW_RETURN in info else "return", "at the end of an episode")
    return score
