"""Discounted sums and advantages. Time is the first axis."""

import torch
from torch import Tensor


def discounted_sum(terms: Tensor, decay: Tensor) -> Tensor:
    """Solve ``x[t] = terms[t] + decay[t] * x[t + 1]``, with zero after the last step."""
    total = terms.clone()
    decay = decay.clone()
    # Each pass doubles how far ahead a row has summed, so T steps take log2(T) passes.
    reach = 1
    while reach < len(total):
        total[:-reach] += decay[:-reach] * total[reach:]
        decay[:-reach] = decay[:-reach] * decay[reach:]
        reach *= 2
    return total


def gae(
    reward: Tensor, value: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor, gamma: float, lam: float
) -> Tensor:
    """Generalised advantage estimates. A truncated step bootstraps; either kind of end stops the sum."""
    td_error = reward + gamma * torch.where(terminated, 0.0, next_value) - value
    return discounted_sum(td_error, gamma * lam * ~(terminated | truncated))
