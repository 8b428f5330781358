"""Runs a definition's schedules, and tells callbacks of each step."""

import math
from typing import Any

import numpy as np

from ding_like.checkpoint.snapshot import TrainArgs
from ding_like.envs.spaces.tree import put_together
from ding_like.envs.vector.vec_env import NO_STEP
from ding_like.policy.state import AgentState
from ding_like.spec.off_policy import DQNAgent
from ding_like.training.callbacks import Pilot
from ding_like.utils.errors import UsageError


def rate_at(learning_rate: Any, remaining: float) -> float:
    if isinstance(learning_rate, str):
        return float(learning_rate.removeprefix("lin_")) * remaining
    rate = float(learning_rate(remaining) if callable(learning_rate) else learning_rate)
    if not 0 <= rate < math.inf:
        raise UsageError(f"learning_rate({remaining:g}) is {rate}, but must be a number that is 0 or more.")
    return rate


class DefinitionPilot(Pilot):
    """``state`` is saved with the agent: the env step at which ``num_timesteps`` was 0, and its ``horizon``."""

    def __init__(self, definition: Any, state: dict[str, Any], core: AgentState) -> None:
        self.definition, self.state = definition, state
        self.callbacks: list[Any] = []
        self.log_interval: float = math.inf
        self.lacks_rate = False  # a function was not saved
        self.attach(core)

    def attach(self, core: AgentState) -> None:
        self._core, self._uncounted = core, 0
        if isinstance(self.definition, DQNAgent):
            core.policy.explore_by(self._epsilon)

    @property
    def num_timesteps(self) -> int:
        return self._core.policy.counters.env_step + self._uncounted - self.state["start"]

    def _progress(self) -> float:
        return min(self.num_timesteps / (self.state["horizon"] or math.inf), 1)

    def _epsilon(self, _env_step: int) -> float:
        cfg = self.definition
        done = min(self._progress() / cfg.exploration_fraction, 1) if cfg.exploration_fraction else 1
        return cfg.exploration_initial_eps + done * (cfg.exploration_final_eps - cfg.exploration_initial_eps)

    def begin(self, core: AgentState, plan: TrainArgs, resuming: bool) -> None:
        if self.lacks_rate:
            raise UsageError(
                "learning_rate was a function, which no file holds. Pass it: load(path, learning_rate=...)."
            )
        self.attach(core)
        self.ends, self.logs, self._unlogged = False, False, 0
        if not resuming:
            self.state["horizon"] = self.num_timesteps + plan.step

    def tell(self, event: str, *arguments: Any) -> list[Any]:
        return [getattr(each, event)(*arguments) for each in self.callbacks if hasattr(each, event)]

    def before_rollout(self) -> None:
        self.logs = False
        self.tell("on_rollout_start")

    def after_step(self, actions: Any, results: list[Any]) -> None:
        self._uncounted += sum(NO_STEP not in result[4] for result in results)
        if self._core.replay is not None:
            self._unlogged += sum(bool(result[2] or result[3]) for result in results)
        if self.callbacks:
            layout, (obs, rewards, terminated, truncated, infos) = self._core.observations, zip(*results, strict=True)
            seen = {"new_obs": put_together(layout.space, layout.split(layout.batch(list(obs)))), "actions": actions}
            seen |= {"rewards": np.array(rewards), "dones": np.logical_or(terminated, truncated), "infos": list(infos)}
            self.tell("update_locals", seen)
            self.ends |= any(answer is False or answer is np.False_ for answer in self.tell("on_step"))

    def before_learning(self, steps: int) -> None:
        policy, cfg, self._uncounted = self._core.policy, self.definition, 0
        self.tell("on_rollout_end")
        self._unlogged += self._core.replay is None
        if self._unlogged >= self.log_interval:
            self.logs, self._unlogged = True, 0
        if not isinstance(cfg.learning_rate, float):
            rate = rate_at(cfg.learning_rate, 1 - self._progress())
            for optimizer in policy.optimizers:
                optimizer.lr.fill_(rate)
        if isinstance(cfg, DQNAgent):
            now, period = policy.counters.env_step, cfg.target_update_interval
            if times := now // period - (now - steps) // period:
                policy.follower.follow(1 - (1 - policy.cfg.learn.target_tau) ** times)
