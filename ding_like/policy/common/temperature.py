"""SAC's temperature."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


class Temperature(nn.Module):
    """The entropy temperature alpha. ``parameter`` is its logarithm or, without ``log_space``, alpha itself."""

    parameter: Tensor

    def __init__(self, alpha: float, *, log_space: bool, learned: bool) -> None:
        super().__init__()
        self._log_space = log_space
        self._learned = learned
        start = torch.tensor(math.log(alpha) if log_space else alpha)
        if learned:
            self.parameter = nn.Parameter(start)
        else:
            self.register_buffer("parameter", start, persistent=False)

    def forward(self) -> Tensor:
        """Alpha, as a constant of the actor's and the critics' losses."""
        return self.parameter.detach().exp() if self._log_space else self.parameter.detach().clone()

    def keep_non_negative(self) -> None:
        if not self._log_space:
            self.parameter.detach().clamp_(min=0)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """A fixed temperature is the cfg's, so it neither takes a stored one nor leaves one."""
        if self._learned and state_dict:
            super().load_state_dict(state_dict, strict, assign)
