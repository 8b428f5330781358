"""Running and per-batch statistics."""

import numpy as np
import torch
from torch import Tensor, nn


class RunningMoments(nn.Module):
    """The mean and standard deviation of all rows seen so far. Until there is a spread, ``std`` is 1."""

    count: Tensor
    exact_mean: Tensor
    squares: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        # Sums are kept in float64; networks read the float32 copies.
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("exact_mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    def update(self, rows: Tensor | np.ndarray) -> None:
        """Take in rows whose trailing axes have this shape (Chan's parallel update)."""
        new = torch.as_tensor(rows, device=self.count.device).double().reshape(-1, *self.mean.shape)
        n = len(new)
        new_mean = new.mean(0)
        shift = new_mean - self.exact_mean
        share = n / (self.count + n)
        self.squares += (new - new_mean).square().sum(0) + shift.square() * self.count * share
        self.exact_mean += shift * share
        self.count += n
        std = (self.squares / self.count).sqrt()
        self.mean.copy_(self.exact_mean.float())
        # No fixed epsilon, so that tiny scales work; a spread below float32's resolution is a constant.
        self.std.copy_(torch.where(std > 1e-7 * self.exact_mean.abs() + 1e-30, std, 1.0).float())


def standardize(values: Tensor) -> Tensor:
    """Zero mean and unit spread within a batch; zeros if all are equal or there is only one."""
    centred = values - values.mean()
    return centred / (centred.square().mean().sqrt() + 1e-8)


def weighted_mean(losses: Tensor, weight: Tensor | None) -> Tensor:
    """The mean of ``losses`` [B], with the importance weights of prioritised replay if there are any."""
    return (losses if weight is None else losses * weight).mean()
