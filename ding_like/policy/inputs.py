"""From what an env emits to what a network reads. The statistics are saved with the weights."""

import math

import numpy as np
from torch import Tensor, nn

from ding_like.config.common import EnvConfig
from ding_like.data.batch import Rollout
from ding_like.envs.spaces import Observations
from ding_like.ops.statistics import RunningMoments

_CLIP = 10.0  # standard deviations


class Inputs(nn.Module):
    """Transitions are stored raw and pass through here when used, so all see the same, current statistics."""

    def __init__(self, observations: Observations, cfg: EnvConfig, gamma: float) -> None:
        super().__init__()
        self.layout, self.gamma, self.reward_scale = observations, gamma, cfg.reward_scale
        self._flat_size = None if len(observations.shape) in (1, 3) else math.prod(observations.shape)
        self.obs_moments = RunningMoments(observations.shape) if cfg.norm_obs.use_norm else None
        self.return_moments = RunningMoments() if cfg.norm_reward.use_norm else None
        self._returns: np.ndarray = np.zeros(0)

    def obs(self, obs: Tensor) -> Tensor:
        """A batch of stored observations as network input."""
        obs = obs.float()
        if (moments := self.obs_moments) is not None:
            obs = ((obs - moments.mean) / moments.std).clamp_(-_CLIP, _CLIP)
        elif self.layout.is_pixels:
            obs = obs / 255
        if self.layout.channels_last:
            return obs.permute(0, 3, 1, 2)
        return obs if self._flat_size is None else obs.reshape(-1, self._flat_size)

    def reward(self, reward: Tensor) -> Tensor:
        if self.return_moments is not None:
            reward = reward / self.return_moments.std
        return reward if self.reward_scale == 1 else reward * self.reward_scale

    def observe(self, rollout: Rollout) -> None:
        """Update the statistics. Only training calls this."""
        if self.obs_moments is not None:
            self.obs_moments.update(rollout.obs)
        if self.return_moments is not None:
            self.return_moments.update(self._discounted_returns(rollout))

    def _discounted_returns(self, rollout: Rollout) -> np.ndarray:
        """Rewards are measured against the spread of their running discounted sum."""
        if self._returns.shape != rollout.reward.shape[1:]:
            self._returns = np.zeros(rollout.reward.shape[1:])
        decay = self.gamma * ~(rollout.terminated | rollout.truncated)
        returns = rollout.reward.astype(np.float64)
        for row, row_decay in zip(returns, decay, strict=True):
            row += self._returns
            self._returns = row * row_decay
        return returns
