"""A residual network whose weights and features are kept at a fixed length, after SimbaV2 (Lee et al., 2025).

Nothing in it can grow without bound, so it stays trainable through many updates on few transitions.
"""

import math

import torch
from torch import Tensor, nn

_EXPANSION = 4  # of the width, inside a block
_SHIFT = 3.0  # a constant further input, without which normalising would lose the length of an observation


def _unit_length(x: Tensor) -> Tensor:
    return x * (x.square().sum(-1, keepdim=True) + 1e-12).rsqrt()


class _UnitLinear(nn.Linear):
    """A linear layer without bias that uses only the direction of each unit's weights.

    The stored weights lengthen as they learn, which slowly lowers the effective learning rate.
    """

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__(n_in, n_out, bias=False)
        nn.init.orthogonal_(self.weight)
        self.weight.detach().copy_(_unit_length(self.weight.detach()))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, _unit_length(self.weight))


class _Block(nn.Module):
    """Moves the features, by a learned share, towards the output of a wider hidden layer."""

    def __init__(self, width: int, first_share: float) -> None:
        super().__init__()
        self.up = _UnitLinear(width, _EXPANSION * width)
        self.down = _UnitLinear(_EXPANSION * width, width)
        self.share = nn.Parameter(torch.full((width,), first_share))

    def forward(self, x: Tensor) -> Tensor:
        y = _unit_length(self.down(self.up(x).relu()))
        return _unit_length(x + self.share * (y - x))


class HypersphericalNetwork(nn.Module):
    """From ``n_in`` values to ``width`` features with a mean square of 1, through ``blocks`` residual blocks."""

    def __init__(self, n_in: int, width: int, blocks: int) -> None:
        super().__init__()
        self.embedding = _UnitLinear(n_in + 1, width)
        self.blocks = nn.Sequential(*(_Block(width, 1 / (blocks + 1)) for _ in range(blocks)))
        self._length = math.sqrt(width)

    def forward(self, x: Tensor) -> Tensor:
        # The input's own length cancels, since the layer is linear and its output is normalised.
        x = _unit_length(self.embedding(nn.functional.pad(x, (0, 1), value=_SHIFT)))
        return self.blocks(x) * self._length
