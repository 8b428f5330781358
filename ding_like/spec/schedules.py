"""A definition's schedules, which Stable-Baselines3 states in terms of the progress of ``learn``."""

import math
from typing import Any, cast

from ding_like.data.batch import Rollout
from ding_like.policy.base.q_learning import QLearningBase
from ding_like.policy.state import AgentState
from ding_like.training.callbacks import Callback, RunContext
from ding_like.utils.errors import UsageError


def rate_at(learning_rate: Any, remaining: float) -> float:
    """The value of the field ``learning_rate`` when the fraction ``remaining`` of the steps is left."""
    if isinstance(learning_rate, str):
        return float(learning_rate.removeprefix("lin_")) * remaining
    rate = float(learning_rate(remaining) if callable(learning_rate) else learning_rate)
    if not 0 <= rate < math.inf:
        raise UsageError(f"learning_rate({remaining:g}) is {rate}, but must be a number that is 0 or more.")
    return rate


class ScheduleCallback(Callback):
    """A callback that runs a definition's schedules: the learning rate and, for DQN, epsilon and target updates.

    ``clock`` is saved with the agent: the env step at which ``num_timesteps`` was 0 (``start``), and the
    ``num_timesteps`` at which the schedules end (``horizon``).
    """

    may_edit_envs = False

    def __init__(self, definition: Any, clock: dict[str, Any], state: AgentState) -> None:
        self._definition = definition
        self._clock = clock
        self._is_dqn = definition.agent_type == "DQN"
        self._policy = cast(QLearningBase, state.policy)  # the Q-learning members are used only for DQN
        if self._is_dqn:
            self._policy.set_epsilon_schedule(self._epsilon)

    def _progress(self, env_step: int) -> float:
        return min((env_step - self._clock["start"]) / (self._clock["horizon"] or math.inf), 1)

    def _epsilon(self, env_step: int) -> float:
        cfg = self._definition
        fraction = cfg.exploration_fraction
        decayed = min(self._progress(env_step) / fraction, 1) if fraction else 1
        return cfg.exploration_initial_eps + decayed * (cfg.exploration_final_eps - cfg.exploration_initial_eps)

    def on_train_start(self, run: RunContext) -> None:
        if not run.resuming:
            self._clock["horizon"] = run.env_step - self._clock["start"] + run.args.step

    def on_rollout_end(self, run: RunContext, rollout: Rollout) -> None:
        cfg = self._definition
        if not isinstance(cfg.learning_rate, float):
            rate = rate_at(cfg.learning_rate, 1 - self._progress(run.env_step))
            for optimizer in self._policy.optimizers:
                optimizer.lr.fill_(rate)
        if self._is_dqn:
            # The period is in env steps, and one rollout may span several.
            period = cfg.target_update_interval
            updates_due = run.env_step // period - (run.env_step - rollout.size) // period
            if updates_due:
                self._policy.target_model.update(1 - (1 - self._policy.cfg.learn.target_tau) ** updates_due)
