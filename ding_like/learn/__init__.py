"""Gradient steps: the learner, the optimiser, target networks and schedules."""

from ding_like.learn.optimizer import Adam, minimize_jointly
from ding_like.learn.schedule import Schedule
from ding_like.learn.target_network import TargetNetwork

__all__ = ["Adam", "Schedule", "TargetNetwork", "minimize_jointly"]
