"""A discount factor that rises for tasks whose rewards come late."""

import torch
from torch import Tensor, nn

from ding_like.data.batch import Rollout
from ding_like.data.rewards import reward_gap, reward_sums

_HORIZON_IN_GAPS = 8  # so that a reward one gap away keeps 88% of its worth
_MEMORY = 30_000  # env steps


class AdaptiveDiscount(nn.Module):
    """Chooses the discount factor, from ``least`` to ``most``, by the gap between recent rewards."""

    sums: Tensor

    def __init__(self, least: float, most: float) -> None:
        super().__init__()
        self._bounds = least, most
        self.register_buffer("sums", torch.zeros(4, dtype=torch.float64))

    def observe(self, rollout: Rollout) -> float:
        """The discount factor for this rollout."""
        self.sums *= (1 - 1 / _MEMORY) ** rollout.size
        self.sums += self.sums.new_tensor(reward_sums(rollout))
        gap = reward_gap(*self.sums.tolist())
        least, most = self._bounds
        return max(least, min(1 - 1 / (_HORIZON_IN_GAPS * gap), most))
