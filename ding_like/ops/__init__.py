"""Pure tensor maths."""

from ding_like.ops.distributions import pick, squashed_gaussian
from ding_like.ops.statistics import standardize, weighted_mean

__all__ = ["pick", "squashed_gaussian", "standardize", "weighted_mean"]
