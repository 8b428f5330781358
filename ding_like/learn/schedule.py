"""Schedules: numbers that change with the steps of training, held in tensors so that compiled code sees them change."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ding_like.utils.errors import UsageError, UsageTypeError


class Schedule(nn.Module):
    """A value that is a ``function`` of the run's step, for annealing. Call it for the value, as a scalar tensor.

    Make it an attribute of a policy or of its model. The step counts env steps, or gradient steps if offline.
    """

    value: Tensor

    def __init__(self, function: Callable[[int], float]) -> None:
        super().__init__()
        if not callable(function):
            raise UsageTypeError(f"A Schedule needs a function of the step, not {function!r}.")
        self._of_step = function
        self.register_buffer("value", torch.tensor(float(function(0))))

    @classmethod
    def linear(cls, start: float, end: float, steps: int) -> "Schedule":
        """From ``start`` to ``end`` over the first ``steps``, and then constant."""
        if steps <= 0:
            raise UsageError(f"A linear schedule needs a positive number of steps, not {steps}.")
        return cls(partial(_linear, start, end, steps))

    def forward(self) -> Tensor:
        return self.value

    def move_to(self, step: int) -> None:
        self.value.fill_(self._of_step(step))


def _linear(start: float, end: float, steps: int, step: int) -> float:
    return start + (end - start) * min(step / steps, 1)
