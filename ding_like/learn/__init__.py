"""Gradient steps: the learner, the optimiser and target networks."""

from ding_like.learn.optimizer import Adam
from ding_like.learn.target_network import TargetNetwork

__all__ = ["Adam", "TargetNetwork"]
