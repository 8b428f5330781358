"""Reads the critics of an actor-critic model. A model may have one critic or several."""

from functools import reduce

import torch
from torch import Tensor, nn

from ding_like.model.layers import Obs


def q_values(model: nn.Module, obs: Obs, action: Tensor) -> list[Tensor]:
    """Each critic's Q(s, a) for continuous actions, [B]."""
    q = model({"obs": obs, "action": action}, mode="compute_critic")["q_value"]
    return list(q) if isinstance(q, list | tuple) else [q]


def min_q(model: nn.Module, obs: Obs, action: Tensor) -> Tensor:
    """The lowest of the critics' Q(s, a), [B]: clipped double Q-learning."""
    return reduce(torch.minimum, q_values(model, obs, action))


def q_tables(model: nn.Module, obs: Obs) -> list[Tensor]:
    """Each critic's Q(s, a) for all discrete actions, [B, A]."""
    q = model(obs, mode="compute_critic")["q_value"]
    return list(q) if isinstance(q, list | tuple) else [q]


def min_q_table(model: nn.Module, obs: Obs) -> Tensor:
    """The lowest of the critics' Q(s, a) for all discrete actions, [B, A]."""
    return reduce(torch.minimum, q_tables(model, obs))
