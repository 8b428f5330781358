"""Stable-Baselines3's callbacks, its ``log_interval`` and its ``model.logger``, on top of our callbacks."""

import numbers
from typing import Any

import numpy as np

from ding_like.data.batch import Rollout
from ding_like.loggers.base import Logger, Row
from ding_like.training.callbacks import Callback, RunContext, Step
from ding_like.utils.errors import UsageTypeError


class _FunctionCallback:
    """An adapter that gives a function of ``(locals, globals)`` the methods of a Stable-Baselines3 callback."""

    def __init__(self, function: Any, model: Any) -> None:
        self._function = function
        self._locals = {"self": model}

    def update_locals(self, step_locals: dict[str, Any]) -> None:
        self._locals |= step_locals

    def on_step(self) -> Any:
        return self._function(self._locals, {})


class SB3Callbacks(Callback):
    """An adapter that runs the Stable-Baselines3 callbacks given to ``learn`` as one of our callbacks."""

    def __init__(self, callback: Any, model: Any) -> None:
        given = callback if isinstance(callback, list | tuple) else [callback]
        for each in given:
            if isinstance(each, Callback):
                raise UsageTypeError("learn takes Stable-Baselines3's callbacks. Give ours to model.agent.train.")
            if not (hasattr(each, "on_step") or callable(each)):
                raise UsageTypeError(f"A callback is a function or has on_step(), unlike {each!r}.")
        self._callbacks = [each if hasattr(each, "on_step") else _FunctionCallback(each, model) for each in given]
        self._model = model

    def _call(self, hook: str, *arguments: Any) -> list[Any]:
        return [getattr(each, hook)(*arguments) for each in self._callbacks if hasattr(each, hook)]

    def on_train_start(self, run: RunContext) -> None:
        self._call("init_callback", self._model)
        total = self._model.num_timesteps + run.args.step
        self._call("on_training_start", {"self": self._model, "total_timesteps": total}, {})

    def on_rollout_start(self, run: RunContext) -> None:
        self._call("on_rollout_start")

    def on_step(self, run: RunContext, step: Step) -> bool:
        """Return True, which stops the run, if any Stable-Baselines3 callback returns False."""
        step_locals = {"new_obs": step.next_obs, "actions": step.action, "rewards": step.reward, "infos": step.info}
        self._call("update_locals", step_locals | {"dones": step.terminated | step.truncated})
        return any(answer is False or answer is np.False_ for answer in self._call("on_step"))

    def on_rollout_end(self, run: RunContext, rollout: Rollout) -> None:
        self._call("on_rollout_end")

    def on_train_end(self, run: RunContext) -> None:
        self._call("on_training_end")


class LogInterval(Callback):
    """A callback that logs metrics every ``interval`` episodes or, for an on-policy algorithm, rollouts."""

    may_edit_envs = False

    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._count = 0

    def on_rollout_end(self, run: RunContext, rollout: Rollout) -> None:
        is_off_policy = run.policy.loop == "replay"
        self._count += int(rollout.flat(rollout.terminated | rollout.truncated).sum()) if is_off_policy else 1
        if self._count >= self._interval:
            self._count = 0
            run.log_now()


class ModelLogger(Callback):
    """Stable-Baselines3's ``model.logger``.

    What a callback records goes to TensorBoard with the next row of metrics, or at ``dump``.
    """

    may_edit_envs = False

    def __init__(self, clock: dict[str, Any]) -> None:
        self.name_to_value: dict[str, Any] = {}
        self.tensorboard: Logger | None = None  # during `learn`
        self.run: RunContext | None = None
        self._clock = clock

    def record(self, key: str, value: Any, exclude: str | tuple[str, ...] | None = None) -> None:
        if "tensorboard" not in (exclude or ()):
            self.name_to_value[key] = value

    def dump(self, step: int = 0) -> None:
        recorded = self.name_to_value
        self.name_to_value = {}
        if self.tensorboard:
            scalars: Any = {key: value for key, value in recorded.items() if isinstance(value, numbers.Real)}
            self.tensorboard.log(scalars | {"env_step": step})

    def on_train_start(self, run: RunContext) -> None:
        self.run = run

    def on_log(self, run: RunContext, row: Row) -> None:
        if self.tensorboard:
            timesteps = int(row["env_step"]) - self._clock["start"]
            self.tensorboard.log(row | {"env_step": timesteps})
            self.dump(timesteps)
