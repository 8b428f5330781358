"""The default of ``cfg.env.stop_value``, which holds only for an env that scores as its registered task does."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import gymnasium as gym

from ding_like.checkpoint.checkpoint import Checkpoint, CheckpointMeta
from ding_like.config.presets.base import Presets
from ding_like.config.tasks import TASKS, Task
from ding_like.config.tree import at
from ding_like.envs.departures import departure
from ding_like.envs.factory import EnvFactory
from ding_like.utils.log import log

_META_KEY = "default_stop_value"


@dataclass(frozen=True)
class DefaultStopValue:
    """The record, kept in checkpoints, of a stop value that the library chose. One that a user stated has none."""

    value: float
    without_eval_env: float  # what it is if the env that collects also evaluates
    uses_preset: bool

    @classmethod
    def of(cls, checkpoint: Checkpoint, presets: Presets, task: Task) -> Self | None:
        """None if the checkpoint's stop value is the user's. ``task`` need only have its spaces."""
        cfg = checkpoint.cfg
        extra = checkpoint.meta.extra
        value = float(cfg["env"]["stop_value"])
        if _META_KEY in extra:
            record = extra[_META_KEY] and cls(**extra[_META_KEY])
            return record if record and record.value == value else None  # else the user has edited agent.cfg
        if extra.get("definition"):
            return None
        # An older file has no record, so a value that equals a default is taken for that.
        env_id = cfg["env"]["env_id"]
        threshold = getattr(gym.registry.get(env_id or ""), "reward_threshold", None)
        for uses_preset in (cfg.get("preset") is not False, False):
            if value == _registered_value(env_id, threshold, presets if uses_preset else None, task):
                return cls(value, value, uses_preset)
        return None


def record_stop_value(meta: CheckpointMeta, default: DefaultStopValue | None) -> None:
    meta.extra[_META_KEY] = default and asdict(default)


def stop_value_for(factory: EnvFactory, env: Any, presets: Presets | None, task: Task, *, quiet: bool = False) -> float:
    """The preset's stop value or else the registered threshold, or infinity if ``env`` is not the registered task.

    ``factory`` is that of ``env``, which is as the user passed it. Unless ``quiet``, a dropped value is logged.
    """
    value = _registered_value(factory.env_id, factory.reward_threshold, presets, task)
    reason = factory.departure
    if reason is None and isinstance(env, gym.vector.SyncVectorEnv):  # the factory has seen only its first env
        reason = departure(env)
    if reason is None or value == math.inf:
        return value
    if not quiet:
        log.warning(
            f"The stop value {value:g} of {factory.env_id} is dropped, because {reason}. "
            "No return counts as solved, unless you set cfg.env.stop_value."
        )
    return math.inf


def remark_on_stated(value: float, factory: EnvFactory, presets: Presets, task: Task) -> None:
    """A whole cfg that was copied from the plain task states its stop value, which the user may not have meant."""
    registered = _registered_value(factory.env_id, factory.reward_threshold, presets, task)
    if factory.departure and value == registered < math.inf:
        log.warning(
            f"cfg.env.stop_value is {value:g}, as for the registered {factory.env_id}. It holds since the cfg states "
            f"it, but may not mean the same for this env: {factory.departure}."
        )


def _registered_value(env_id: str | None, threshold: float | None, presets: Presets | None, task: Task) -> float:
    # A preset's other settings need the task's own spaces, but its stop value does not.
    value = at(presets.choose(TASKS.get(env_id, task))[1], "env.stop_value") if presets else None
    value = threshold if value is None else value
    return math.inf if value is None else float(value)
