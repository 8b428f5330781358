"""What a dataset holds, in brief."""

from dataclasses import dataclass

import numpy as np

_BINS, _BAR = 10, 40


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    transitions: int
    episodes: int
    terminated: int  # how many of the episodes truly ended
    returns: np.ndarray
    lengths: np.ndarray

    @property
    def histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the returns: counts, and the edges of their bins."""
        low, high = self.returns.min(), self.returns.max()
        if np.isclose(low, high):
            return np.array([self.episodes]), np.array([low, high])
        return np.histogram(self.returns, _BINS)

    def __repr__(self) -> str:
        returns, (counts, edges) = self.returns, self.histogram
        lines = [
            f"{self.transitions:,} transitions in {self.episodes:,} episodes, of which {self.terminated:,} terminated",
            f"return {returns.mean():.4g} +- {returns.std():.4g}, length {self.lengths.mean():.4g} on average",
        ]
        for count, low, high in zip(counts, edges, edges[1:], strict=False):
            lines.append(f"{low:10.4g} to {high:10.4g} {'#' * int(np.ceil(_BAR * count / counts.max()))} {count}")
        return "\n".join(lines)
