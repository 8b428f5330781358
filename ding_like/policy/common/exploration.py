"""Generalised state-dependent exploration (Raffin et al., 2021).

For any one state, the action is Gaussian with the head's ``sigma``. So losses need not know that the noise is held.
"""

from collections.abc import Mapping

import torch
from torch import Generator, Tensor

from ding_like.utils.errors import UsageError


class GSDENoise:
    """A random matrix for each env, drawn anew every ``period`` steps or, with -1, for every rollout."""

    def __init__(self, output: Mapping[str, Tensor], n_env: int, period: int, generator: Generator) -> None:
        if "scale" not in output:
            raise UsageError("With cfg.policy.model.use_sde, the model's actor must also give 'features' and 'scale'.")
        self.generator, self._period, self._steps = generator, period, 0
        self._matrices = torch.zeros(n_env, *output["scale"].shape, device=generator.device)

    def start_rollout(self) -> None:
        if self._period < 0:
            self._matrices.normal_(generator=self.generator)

    def start_step(self) -> None:
        if self._period > 0 and self._steps % self._period == 0:
            self._matrices.normal_(generator=self.generator)
        self._steps += 1

    def offset(self, output: Mapping[str, Tensor]) -> Tensor:
        return (output["features"].unsqueeze(-1) * output["scale"] * self._matrices).sum(1)
