"""The default of ``cfg.env.stop_value``, which belongs to the registered task and not to a changed env of it."""

import math
from typing import NamedTuple

import gymnasium as gym

from ding_like.agent.envs import AgentEnvs
from ding_like.config.presets.base import Presets
from ding_like.config.tasks import TASKS, Task
from ding_like.config.tree import at
from ding_like.envs.factory import EnvFactory
from ding_like.envs.registry import registered_id
from ding_like.utils.log import log

META_KEY = "default_stop_value"


class DefaultStopValue(NamedTuple):
    """The record, kept in checkpoints, of a stop value that the library chose. One that a user stated has none."""

    value: float
    without_eval_env: float  # what it is if the env that collects also evaluates
    uses_preset: bool


def recorded_default(extra: dict, value: float | None) -> DefaultStopValue | None:
    """From a checkpoint's metadata. None if the stop value, now ``value``, was stated or has been edited."""
    record = extra.get(META_KEY)
    return DefaultStopValue(**record) if record and record["value"] == value else None


def default_stop_value(
    envs: AgentEnvs, presets: Presets | None, task: Task, without_eval_env: float | None = None
) -> DefaultStopValue:
    """``without_eval_env`` spares making the training env, if its value is known. ``task`` need only have spaces."""

    def value_for(factory: EnvFactory, *, evaluates: bool) -> float:
        env_id = factory.plain_id or registered_id(factory.spec)
        # A preset's other settings need the task's own spaces, but its stop value does not.
        value = at(presets.choose(TASKS.get(env_id or "", task))[1], "env.stop_value") if presets else None
        if value is None:
            value = getattr(gym.registry.get(env_id or ""), "reward_threshold", None)
        if value is None or value == math.inf:
            return math.inf
        if env_id and envs.registered_task(factory) is None:
            if evaluates:
                log.warning(
                    f"The stop value {value:g} belongs to gym.make({env_id!r}), in which a policy for this env cannot "
                    "act. No return counts as solved, unless you set cfg.env.stop_value."
                )
            return math.inf
        return float(value)

    own = value_for(envs.train, evaluates=envs.eval_env is None) if without_eval_env is None else without_eval_env
    value = own if envs.eval_env is None else value_for(envs.evaluation, evaluates=True)
    return DefaultStopValue(value, own, presets is not None)
