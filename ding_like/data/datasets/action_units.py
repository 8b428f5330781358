"""Brings the actions of a file in DI-engine's layout into the env's units.

DI-engine stores its policy's outputs. Its env wrapper then clips them to [-1, 1] and stretches that over the bounds.
"""

import numpy as np
from gymnasium import spaces

from ding_like.data.datasets.columns import UNCLIPPED_ACTIONS, Columns
from ding_like.envs.spaces.actions import Actions
from ding_like.utils.log import warn_once

_MOST_ROWS = 10_000  # for the regression
_MOST_FEATURES = 512
_TRIMS = 2
_KEPT = 0.9  # the share of rows that each trim keeps
_STANDARD_ERRORS = 3
_TAIL = 0.05  # the largest share of a Gaussian policy's samples that lie nearer to a bound than to [-1, 1]


def in_env_units(dataset: Columns, stored: np.ndarray, space: spaces.Box) -> np.ndarray:
    """The actions that the env took, given the ``stored`` ones in the shape of ``space``."""
    stretched = Actions(space, scale=True).split(stored)[0]
    if np.array_equal(stretched, stored):
        return stretched
    is_unclipped = UNCLIPPED_ACTIONS in dataset.ambiguities
    if is_unclipped and not _are_policy_outputs(dataset, stored, stretched, space):
        warn_once(
            "The dataset has DI-engine's layout, but its actions seem to be in the env's units, and are taken so. "
            "To decide that yourself, pass a dict of arrays in the env's units."
        )
        return stored
    clipped = "clipped to [-1, 1] and " if is_unclipped else ""
    warn_once(
        f"The dataset has DI-engine's layout, so its actions were {clipped}stretched over {space}. "
        "If they were in the env's units already, pass a dict of arrays."
    )
    return stretched


def _are_policy_outputs(dataset: Columns, stored: np.ndarray, stretched: np.ndarray, space: spaces.Box) -> bool:
    """Values beyond [-1, 1] are a Gaussian policy's samples, or else another program has used the same layout."""
    bounded = np.clip(stored, space.low, space.high)
    if np.array_equal(bounded, stretched):  # both readings agree
        return True
    is_beyond = np.abs(stored) > 1
    if (is_beyond & ((stored == space.low) | (stored == space.high))).any():  # no sample hits a bound exactly
        return False
    verdict = _explains_better(dataset, stretched, bounded)
    if verdict is not None:
        return verdict
    if not np.array_equal(bounded, stored):  # the env cannot have taken them as they are
        return True
    # Samples thin out beyond 1, whereas actions in the env's units tend to fill its range.
    is_near_bound = is_beyond & (np.minimum(stored - space.low, space.high - stored) < np.abs(stored) - 1)
    return bool(is_near_bound.mean() <= _TAIL)


def _explains_better(dataset: Columns, first: np.ndarray, second: np.ndarray) -> bool | None:
    """Whether the actions ``first`` predict the next observation better than ``second``, or None if that is unclear.

    Each gets a linear regression, and Vuong's test compares their likelihoods.
    """
    if not isinstance(dataset.obs, np.ndarray) or dataset.obs[0].size > _MOST_FEATURES:
        return None
    rows = min(len(dataset), _MOST_ROWS)
    obs, next_obs, *readings = (
        array[:rows].reshape(rows, -1).astype(np.float64) for array in (dataset.obs, dataset.next_obs, first, second)
    )
    features = [np.hstack([obs, action, np.ones((rows, 1))]) for action in readings]
    kept = np.arange(rows)
    for _ in range(_TRIMS):  # rows that neither explains, such as collisions, would drown the difference
        best = np.minimum(*(_losses(each[kept], next_obs[kept]) for each in features))
        kept = kept[best <= np.quantile(best, _KEPT)]
    first_losses, second_losses = (_losses(each[kept], next_obs[kept]) for each in features)
    gains = second_losses - first_losses
    return bool(gains.sum() > 0) if abs(gains.sum()) > _STANDARD_ERRORS * np.linalg.norm(gains) else None


def _losses(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's negative log-likelihood, up to constants, under a linear regression with Gaussian errors."""
    errors = (features @ np.linalg.lstsq(features, targets, rcond=None)[0] - targets) ** 2
    variance = errors.mean(0) + 1e-12 * targets.var(0) + 1e-24  # a target may be exactly linear, or constant
    return (errors / variance + np.log(variance)).sum(1)
