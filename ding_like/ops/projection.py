"""Targets of categorical critics: a shifted distribution, or a number, put onto their atoms."""

import torch
from torch import Tensor

LARGEST_VALUE = 5.0  # the outermost atom of an actor-critic's categorical critics, in scaled returns
_SPREAD = 0.75  # in spacings of the atoms: the least that keeps the mean


def spread(value: Tensor, atoms: Tensor) -> Tensor:
    """A narrow Gaussian around each value, as in HL-Gauss (Farebrother et al., 2024): [B] to [B, atoms]."""
    distance = (value.unsqueeze(1) - atoms) / (_SPREAD * (atoms[1] - atoms[0]))
    return (-0.5 * distance.square()).softmax(-1)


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
