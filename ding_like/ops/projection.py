"""C51's projection of a shifted distribution back onto its atoms."""

import torch
from torch import Tensor


def project(probability: Tensor, reward: Tensor, discount: Tensor, v_min: float, v_max: float) -> Tensor:
    """The distribution of ``reward + discount * Z``: [B, atoms], [B] and [B] to [B, atoms]."""
    n_atom = probability.shape[-1]
    atoms = torch.linspace(v_min, v_max, n_atom, device=probability.device)
    shifted = reward.unsqueeze(1) + discount.unsqueeze(1) * atoms
    position = ((shifted - v_min) * ((n_atom - 1) / (v_max - v_min))).clamp(0, n_atom - 1)
    # Splitting between `below` and `below + 1`, not floor and ceil, keeps mass that lands right on an atom.
    below = position.floor().clamp(max=n_atom - 2)
    upper_mass = probability * (position - below)
    index = below.long()
    projected = torch.zeros_like(probability).scatter_add(1, index, probability - upper_mass)
    return projected.scatter_add(1, index + 1, upper_mass)
