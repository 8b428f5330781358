"""How much choice a dataset shows."""

from typing import Any

import numpy as np
import torch

from ding_like.data.datasets.dataset import Dataset, named

_QUERIES, _ROWS, _FEATURES = 1000, 50_000, 256  # at most


def action_variety(dataset: Dataset) -> float:
    """How much continuous actions differ between the nearest states, over how much between any: near 0 for a
    deterministic policy, and 1 for random play.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(dataset))[:_ROWS]

    def standardised(column: Any) -> torch.Tensor:
        arrays = (array.reshape(len(dataset), -1) for _, array in named("", column))
        parts = [array[np.ix_(rows, rng.permutation(array.shape[1])[:_FEATURES])] for array in arrays]
        values = np.hstack(parts, dtype=np.float64)
        return torch.from_numpy(np.float32((values - values.mean(0)) / (values.std(0) + 1e-12)))

    obs, action = standardised(dataset.obs), standardised(dataset.action)
    nearest = []
    for queries in torch.arange(min(len(obs), _QUERIES)).split(100):
        distances = torch.cdist(obs[queries], obs)
        distances[torch.arange(len(queries)), queries] = torch.inf
        nearest.append(distances.argmin(1))
    index = torch.cat(nearest)
    return min(
        ((action[: len(index)] - action[index]).square().mean() / (2 * action.square().mean() + 1e-12)).item(), 1
    )
