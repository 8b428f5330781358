"""Ring buffer: first-in, first-out storage of named columns, with uniform sampling."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.data.batch import Batch
from ding_like.utils.errors import UsageError

_PIECE_BYTES = 2**26


class RingBuffer:
    """Ring buffer that holds the latest ``capacity`` rows on a device and samples them uniformly.

    Rows are numbered in the order written, and row ``n`` is stored at index ``n % capacity``. Sampling takes two
    calls, ``sample_indices`` and ``gather``, so that the second can be part of a compiled update.
    """

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.capacity = capacity
        self.device = device
        self.columns = Batch()
        self._writable: dict[str, Any] = {}
        self._shared: dict[str, Tensor] = {}
        self.written = 0  # rows ever written
        self.dropped = 0  # rows before this number are never sampled, even if they have not been overwritten yet

    def __len__(self) -> int:
        return min(self.written - self.dropped, self.capacity)

    def share(self, columns: Mapping[str, Tensor]) -> None:
        """Use whole columns that are in memory already, for a buffer that is filled once. ``append`` skips them."""
        self._shared = dict(columns)

    def append(self, rows: Mapping[str, Any]) -> None:
        """Store arrays or tensors of equal length."""
        if not self.columns:
            self._allocate(rows)
        n = len(next(iter(rows.values())))
        done = max(n - self.capacity, 0)  # skip the rows that this same call would overwrite
        while done < n:
            start = (self.written + done) % self.capacity
            size = min(n - done, self.capacity - start)
            for name, values in rows.items():
                if name not in self._shared:
                    self.write(name, slice(start, start + size), values[done : done + size])
            done += size
        self.written += n

    def _allocate(self, rows: Mapping[str, Any]) -> None:
        for name, values in rows.items():
            if name in self._shared:
                self.columns[name] = self._shared[name]
                continue
            example = torch.as_tensor(values[:1])
            dtype = torch.float32 if example.is_floating_point() else example.dtype
            try:  # pages that are never written take no memory
                column = torch.empty((self.capacity, *example.shape[1:]), dtype=dtype, device=self.device)
            except (RuntimeError, TypeError) as error:
                raise UsageError(
                    f"A buffer of {self.capacity:,} rows does not fit in memory. Make it smaller."
                ) from error
            self.columns[name] = column
            self._writable[name] = column.numpy() if column.is_cpu else column

    def write(self, name: str, where: Any, values: Any) -> None:
        # Arrays go through a NumPy view where possible: small writes cost a tenth of torch's.
        column = self.columns[name] if isinstance(values, Tensor) else self._writable[name]
        if isinstance(where, Tensor):
            where = where.to(self.device)
        column[where] = values if isinstance(column, np.ndarray) else torch.as_tensor(values).to(column)

    def read_array(self, name: str, index: np.ndarray) -> np.ndarray:
        """A copy of these rows of a column, on the host."""
        column = self.columns[name]
        if column.is_cpu:
            return self._writable[name].take(index, 0)
        return column.index_select(0, torch.as_tensor(index, device=self.device)).cpu().numpy()

    def sample_indices(self, size: int, generator: Generator) -> Batch:
        index = torch.randint(len(self), (size,), generator=generator, device=self.device)
        return Batch(index=(index + self.dropped) % self.capacity if self.dropped else index)

    def gather(self, drawn: Batch) -> Batch:
        return self.columns.rows(drawn.index)

    def add(self, rows: Any) -> None:
        self.append(rows)

    def end_episodes(self) -> None:
        """Mark an episode boundary for all envs: the rows added next do not continue the earlier ones."""

    def update_priorities(self, drawn: Batch, td_error: Tensor | None) -> None:
        """Receive the TD errors of sampled rows. Uniform sampling ignores them."""

    # Saving. Rows are saved in pieces, apart from ``state_dict``, so that a later save writes only the new ones.

    def rings(self) -> dict[str, "RingBuffer"]:
        """The ring buffers to save, by name: this one, and any that its rows point into."""
        return {"rows": self}

    @property
    def settled(self) -> int:
        """Rows before this number will not change."""
        return self.written

    def pieces(self, start: int = 0) -> Iterator[dict[str, Any]]:
        """The rows that are still held, from number ``start`` on. They may share memory with the ring."""
        start = max(start, self.written - self.capacity)
        row_bytes = sum(column[0].nbytes for column in self.columns.values())
        while start < self.written:
            index = start % self.capacity
            size = min(self.written - start, self.capacity - index, 1 + _PIECE_BYTES // row_bytes)
            # By way of NumPy, or torch would save the whole column that a slice is a view of.
            parts = {name: column[index : index + size].cpu().numpy() for name, column in self.columns.items()}
            yield {"start": start, "columns": {name: torch.from_numpy(part) for name, part in parts.items()}}
            start += size

    def put_back(self, piece: Mapping[str, Any]) -> None:
        """Restore a saved piece. Call it after ``load_state_dict``, in the order in which the pieces were taken."""
        written = self.written
        self.written = piece["start"]
        self.append(piece["columns"])
        self.written = written

    def state_dict(self) -> dict[str, Any]:
        return {"capacity": self.capacity, "written": self.written, "dropped": self.dropped}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the counters of a new, empty buffer. Episodes that were under way are not continued."""
        self.capacity = state["capacity"]
        self.written = state["written"]
        self.dropped = state["dropped"]
