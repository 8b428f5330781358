"""First-in, first-out storage of named columns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.data.batch import Batch

_PIECE_BYTES = 2**26


class RingBuffer:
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
        n = len(next(iter(rows.values())))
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

    def sample_indices(self, size: int, generator: Generator) -> Batch:
        index = torch.randint(len(self), (size,), generator=generator, device=self.device)
        return Batch(index=(index + self.dropped) % self.capacity if self.dropped else index)

    def gather(self, drawn: Batch) -> Batch:
        return self.columns.rows(drawn.index)

    def add(self, rows: Any) -> None:
        self.append(rows)

    def end_episodes(self) -> None:
        """The rows to come do not continue those before."""

    def update_priorities(self, drawn: Batch, td_error: Tensor | None) -> None:
        """Told how well the rows of a draw were predicted."""

    # Saving. Rows go in pieces, apart from the rest of the state, so that only new ones need be written.

    def rings(self) -> dict[str, "RingBuffer"]:
        """This ring, and any that it refers to."""
        return {"rows": self}

    @property
    def settled(self) -> int:
        """Rows before this number will not change."""
        return self.written

    def pieces(self, start: int = 0) -> Iterator[dict[str, Any]]:
        """The rows that are still held, from number ``start`` on. They may share memory with the ring."""
        start, row_bytes = max(start, self.written - self.capacity), sum(c[0].nbytes for c in self.columns.values())
        while start < self.written:
            place = start % self.capacity
            size = min(self.written - start, self.capacity - place, 1 + _PIECE_BYTES // row_bytes)
            # By way of NumPy, or torch would save the whole column that a slice is a view of.
            parts = {name: column[place : place + size].cpu().numpy() for name, column in self.columns.items()}
            yield {"start": start, "columns": {name: torch.from_numpy(part) for name, part in parts.items()}}
            start += size

    def put_back(self, piece: Mapping[str, Any]) -> None:
        """After ``load_state_dict``, and in the order in which the pieces were taken."""
        written, self.written = self.written, piece["start"]
        self.append(piece["columns"])
        self.written = written

    def state_dict(self) -> dict[str, Any]:
        return {"capacity": self.capacity, "written": self.written, "dropped": self.dropped}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """For a new ring. The episodes that were under way are cut."""
        self.capacity, self.written, self.dropped = state["capacity"], state["written"], state["dropped"]
