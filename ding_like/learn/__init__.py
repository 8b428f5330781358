"""Gradient steps: the learner, the optimiser and target networks."""

from ding_like.learn.optimizer import Adam, minimize_jointly
from ding_like.learn.target_network import TargetNetwork

__all__ = ["Adam", "TargetNetwork", "minimize_jointly"]
