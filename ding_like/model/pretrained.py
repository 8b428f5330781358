"""An offline agent's network as a frozen policy, from which an online agent starts."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from ding_like.model.layers import Obs
from ding_like.model.pg import PG
from ding_like.model.q_networks import DQN
from ding_like.model.qac import ContinuousQAC, DiscreteQAC

_NETWORKS = {kind.__name__: kind for kind in (PG, DQN, ContinuousQAC, DiscreteQAC)}
_LOGIT_PER_RANK = 3.0  # which gives the best action a probability of 95%


def _by_rank(q: Tensor) -> Tensor:
    """Logits in the order of Q-values. Those themselves lie so close together that their softmax is nearly uniform."""
    return -_LOGIT_PER_RANK * (q.unsqueeze(-2) > q.unsqueeze(-1)).float().sum(-1)


class PretrainedActor(nn.Module):
    """``forward(obs)`` gives the greedy action in the new agent's units or, if actions are discrete, their logits.

    ``description`` has the name of the ``network``'s class, and its ``arguments``. For continuous actions, its
    ``mapping`` has four rows: a scale and a shift, and then the least and the largest action.
    A ``network`` of the user's must behave like that class.
    """

    mapping: Tensor | None

    def __init__(self, description: Mapping[str, Any], network: nn.Module | None, encoder: nn.Module | None) -> None:
        super().__init__()
        kind = _NETWORKS[description["network"]]
        self._has_modes = kind in (ContinuousQAC, DiscreteQAC)
        self._gives_q_values = kind is DQN
        self.network = kind(**description["arguments"], encoder=encoder) if network is None else network
        rows: Sequence[Any] | None = description.get("mapping")
        self.register_buffer("mapping", None if rows is None else torch.tensor(rows).float(), persistent=False)
        self.requires_grad_(False).train(False)

    def train(self, mode: bool = True) -> Self:  # noqa: ARG002
        return super().train(False)

    @torch.no_grad()
    def forward(self, obs: Obs) -> Any:
        output = self.network(obs, mode="compute_actor") if self._has_modes else self.network(obs)
        if self.mapping is None:
            logit = output["logit"]
            if self._gives_q_values:
                return list(map(_by_rank, logit)) if isinstance(logit, list) else _by_rank(logit)
            return logit
        if "action" in output:
            action = output["action"]
        else:
            action = output["logit"][0].tanh() if self._has_modes else output["logit"]["mu"]
        scale, shift, low, high = self.mapping.unbind()
        return torch.minimum(torch.maximum(action * scale + shift, low), high)
