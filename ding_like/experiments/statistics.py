"""Statistics over few runs, after Agarwal et al. (2021), "Deep RL at the edge of the statistical precipice"."""

from typing import Any

import numpy as np

_RESAMPLES = 2000


def interquartile_mean(scores: Any) -> Any:
    """The IQM along the last axis: the mean without the lowest and highest quarter, each rounded down."""
    ordered = np.sort(scores)
    n = ordered.shape[-1]
    cut = n // 4
    return ordered[..., cut : n - cut].mean(-1)


def bootstrap_interval(*strata: Any) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the IQM of all scores. Each stratum, an env, is resampled by itself."""
    rng = np.random.default_rng(0)
    resampled = np.hstack([rng.choice(scores, (_RESAMPLES, len(scores))) for scores in strata])
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5])
    return float(low), float(high)
