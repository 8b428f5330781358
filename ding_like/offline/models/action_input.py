"""Actions as the input of a network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class ActionInput(nn.Module):
    """An action encoder: the action's discrete parts as one-hot vectors, followed by its continuous values."""

    part: Tensor
    option: Tensor

    def __init__(self, discrete_sizes: Sequence[int], continuous_dim: int) -> None:
        super().__init__()
        self.size = sum(discrete_sizes) + continuous_dim
        self._discrete_parts = len(discrete_sizes)
        # For each one-hot column: the discrete part that it reads, and the value for which it is 1.
        columns = [(part, option) for part, size in enumerate(discrete_sizes) for option in range(size)]
        pairs = torch.tensor(columns).view(-1, 2)
        self.register_buffer("part", pairs[:, 0].long().contiguous(), persistent=False)
        self.register_buffer("option", pairs[:, 1].float().contiguous(), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        rows = action.reshape(len(action), -1).float()
        if not self._discrete_parts:
            return rows
        one_hot = (rows.index_select(1, self.part) == self.option).float()
        if rows.shape[1] == self._discrete_parts:
            return one_hot
        return torch.cat([one_hot, rows[:, self._discrete_parts :]], 1)
