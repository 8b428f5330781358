"""Reads the critics of an actor-critic model. A model may have one critic or several."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from ding_like.model.layers import Obs
from ding_like.ops.projection import spread


def _listed(q: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [q] if isinstance(q, Tensor) else list(q)


def q_values(model: nn.Module, obs: Obs, action: Tensor) -> list[Tensor]:
    """Each critic's Q(s, a) for continuous actions, [B]."""
    return _listed(model({"obs": obs, "action": action}, mode="compute_critic")["q_value"])


def q_and_losses(model: nn.Module, obs: Obs, action: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Each critic's Q(s, a), [critics, B], and the sum of their losses against ``target``, [B].

    A loss is the squared TD error or, for a categorical critic, the cross-entropy.
    """
    output = model({"obs": obs, "action": action}, mode="compute_critic")
    q = torch.stack(_listed(output["q_value"]))
    if "q_logit" not in output:
        return q, (q - target).square().sum(0)
    probability = spread(target, output["atoms"])
    return q, -reduce(torch.add, [(probability * logit.log_softmax(-1)).sum(-1) for logit in output["q_logit"]])


def min_q(model: nn.Module, obs: Obs, action: Tensor) -> Tensor:
    """The lowest of the critics' Q(s, a), [B]: clipped double Q-learning."""
    return reduce(torch.minimum, q_values(model, obs, action))


def q_tables(model: nn.Module, obs: Obs) -> list[Tensor]:
    """Each critic's Q(s, a) for all discrete actions, [B, A]."""
    return _listed(model(obs, mode="compute_critic")["q_value"])


def min_q_table(model: nn.Module, obs: Obs) -> Tensor:
    """The lowest of the critics' Q(s, a) for all discrete actions, [B, A]."""
    return reduce(torch.minimum, q_tables(model, obs))
