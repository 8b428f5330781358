"""DI-engine's path to what the agents' verbs return."""

from ding_like.agent.results import EvalReturn, TrainingReturn

__all__ = ["EvalReturn", "TrainingReturn"]
