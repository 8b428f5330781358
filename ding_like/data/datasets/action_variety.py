"""An estimate of how stochastic a dataset's behaviour policy is, from the actions of nearest neighbours."""

from typing import Any

import numpy as np
import torch

from ding_like.data.datasets.columns import named_arrays
from ding_like.data.datasets.dataset import Dataset

# Upper limits that keep the nearest-neighbour search cheap.
_QUERIES = 1000
_ROWS = 50_000
_FEATURES = 256


def action_variety(dataset: Dataset) -> float:
    """The mean squared difference of continuous actions between nearest states, relative to that between any states.

    It is near 0 for a deterministic policy, and 1 for a random one.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(dataset))[:_ROWS]

    def standardised(column: Any) -> torch.Tensor:
        arrays = (array.reshape(len(dataset), -1) for _, array in named_arrays("", column))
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
    between_neighbours = (action[: len(index)] - action[index]).square().mean()
    between_any = 2 * action.square().mean()
    return min((between_neighbours / (between_any + 1e-12)).item(), 1)
