"""Batches from two buffers."""

import torch
from torch import Generator, Tensor

from ding_like.data.batch import Batch
from ding_like.data.replay.ring import RingBuffer
from ding_like.utils.errors import UsageError


class MixedSampler:
    """Batches of one size, whose last rows come from a buffer that does not change: some rows, and never all."""

    def __init__(self, main: RingBuffer, fixed: RingBuffer, fixed_share: float, batch_size: int) -> None:
        if batch_size < 2:
            raise UsageError("A batch that mixes two sources needs a batch_size of 2 or more.")
        self._main, self._fixed = main, fixed
        self._split = batch_size - min(max(round(fixed_share * batch_size), 1), batch_size - 1)

    def sample_indices(self, size: int, generator: Generator) -> Batch:
        main, fixed = (
            self._main.sample_indices(self._split, generator),
            self._fixed.sample_indices(size - self._split, generator),
        )
        fixed["weight"] = torch.ones_like(fixed.index, dtype=torch.float32)
        return _joined(main, fixed)

    def gather(self, drawn: Batch) -> Batch:
        first, second = drawn.index[: self._split], drawn.index[self._split :]
        return _joined(self._main.gather(Batch(index=first)), self._fixed.gather(Batch(index=second)))

    def update_priorities(self, drawn: Batch, td_error: Tensor | None) -> None:
        if td_error is not None:
            self._main.update_priorities(Batch(index=drawn.index[: self._split]), td_error[: self._split])


def _joined(main: Batch, fixed: Batch) -> Batch:
    return Batch({name: torch.cat([column, fixed[name]]) for name, column in main.items()})
