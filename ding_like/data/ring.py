"""First-in, first-out storage of named columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.data.batch import Batch


class Ring:
    """Holds the latest ``capacity`` rows on a device and samples them uniformly.

    Sampling is two calls, ``draw`` and ``gather``, so that the second can be part of a compiled update.
    """

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.capacity, self.device = capacity, device
        self.columns = Batch()
        self._writable: dict[str, Any] = {}
        self.written = 0
        self.dropped = 0  # rows before this number are gone, even if their places have not been taken

    def __len__(self) -> int:
        return min(self.written - self.dropped, self.capacity)

    def append(self, rows: Mapping[str, Any]) -> None:
        """Store arrays or tensors of equal length."""
        if not self.columns:
            self._allocate(rows)
        n = len(rows["obs"])
        done = max(n - self.capacity, 0)
        while done < n:
            start = (self.written + done) % self.capacity
            size = min(n - done, self.capacity - start)
            for name, values in rows.items():
                self.write(name, slice(start, start + size), values[done : done + size])
            done += size
        self.written += n

    def _allocate(self, rows: Mapping[str, Any]) -> None:
        for name, values in rows.items():
            example = torch.as_tensor(values[:1])
            dtype = torch.float32 if example.is_floating_point() else example.dtype
            # Pages that are never written take no memory.
            column = torch.empty((self.capacity, *example.shape[1:]), dtype=dtype, device=self.device)
            self.columns[name] = column
            self._writable[name] = column.numpy() if column.is_cpu else column

    def write(self, name: str, where: slice | np.ndarray, values: Any) -> None:
        column = self._writable[name]  # a NumPy view where possible: small writes cost a tenth of torch's
        column[where] = values if isinstance(column, np.ndarray) else torch.as_tensor(values).to(column)

    def draw(self, size: int, generator: Generator) -> Batch:
        index = torch.randint(len(self), (size,), generator=generator, device=self.device)
        return Batch(index=(index + self.dropped) % self.capacity if self.dropped else index)

    def gather(self, drawn: Batch) -> Batch:
        return self.columns.rows(drawn.index)

    def add(self, rows: Any) -> None:
        self.append(rows)

    def cut(self) -> None:
        """The rows to come do not continue those before."""

    def learned(self, drawn: Batch, td_error: Tensor | None) -> None:
        """Told how well the rows of a draw were predicted."""
