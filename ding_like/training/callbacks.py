"""A hand on an online run, for the layers above: finer than a callback, and not public."""

from typing import Any

from ding_like.checkpoint.snapshot import TrainArgs
from ding_like.policy.state import AgentState


class Pilot:
    ends = False  # set to end the run after the steps that have been taken
    logs = False  # set to have a row of metrics after this cycle

    def begin(self, core: AgentState, plan: TrainArgs, resuming: bool) -> None:
        raise NotImplementedError

    def before_rollout(self) -> None:
        raise NotImplementedError

    def after_step(self, actions: Any, results: list[Any]) -> None:
        """Of all envs: the actions in their units, and what ``step`` returned, with observations as they are stored."""
        raise NotImplementedError

    def before_learning(self, steps: int) -> None:
        """That many steps have been collected, and counted."""
        raise NotImplementedError
