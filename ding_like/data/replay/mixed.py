"""Sampling from two buffers at a fixed ratio, as when demonstrations are mixed into replay."""

import torch
from torch import Generator, Tensor

from ding_like.data.batch import Batch
from ding_like.data.replay.ring import RingBuffer
from ding_like.utils.errors import UsageError


class MixedSampler:
    """Sampler that fills each batch from a ``main`` buffer and, in its last rows, from a ``fixed`` one.

    The ``fixed`` buffer does not change, and neither does the batch size. Each buffer gives at least one row.
    """

    def __init__(self, main: RingBuffer, fixed: RingBuffer, fixed_share: float, batch_size: int) -> None:
        if batch_size < 2:
            raise UsageError("A batch that mixes two sources needs a batch_size of 2 or more.")
        self.main = main
        self._fixed = fixed
        fixed_rows = min(max(round(fixed_share * batch_size), 1), batch_size - 1)
        self.split = batch_size - fixed_rows

    def sample_indices(self, size: int, generator: Generator) -> Batch:
        main = self.main.sample_indices(self.split, generator)
        fixed = self._fixed.sample_indices(size - self.split, generator)
        fixed["weight"] = torch.ones_like(fixed.index, dtype=torch.float32)
        return _joined(main, fixed)

    def gather(self, drawn: Batch) -> Batch:
        main = self.main.gather(Batch(index=drawn.index[: self.split]))
        fixed = self._fixed.gather(Batch(index=drawn.index[self.split :]))
        return _joined(main, fixed)

    def update_priorities(self, drawn: Batch, td_error: Tensor | None) -> None:
        if td_error is not None:
            self.main.update_priorities(Batch(index=drawn.index[: self.split]), td_error[: self.split])


def _joined(main: Batch, fixed: Batch) -> Batch:
    return Batch({name: torch.cat([column, fixed[name]]) for name, column in main.items()})
