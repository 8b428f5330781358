"""Callbacks: hooks that run at each step, rollout, evaluation and row of metrics of training."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from ding_like.checkpoint.train_args import TrainArgs
from ding_like.collect.eval_statistics import Evaluation
from ding_like.data.batch import Rollout
from ding_like.envs.spaces.tree import put_together
from ding_like.envs.vector.vec_env import Steps
from ding_like.learn.trainable import Counters
from ding_like.loggers.base import Row
from ding_like.policy.state import AgentState
from ding_like.utils.arrays import Array, like, to_numpy
from ding_like.utils.errors import UsageTypeError


class RunContext:
    """The ``run`` that every hook gets: where training stands, and the ways to add to its log."""

    def __init__(self, counters: Counters, policy: Any, args: TrainArgs, *, resuming: bool = False) -> None:
        self.policy = policy  # of whichever class the agent has, with that class's attributes
        self.args = args
        self.resuming = resuming
        self._counters = counters
        # What the runner and its loop keep here.
        self.last_step = counters.step + args.step
        self.uncounted_steps = 0  # of the rollout under way, if any callback has `on_step`
        self.log_periods = [args.n_iter_log_show]  # in iterations
        self.recorded: Row = {}
        self.wants_row = False
        self.wants_stop = False
        # What a candidate of `solve` sets.
        self.exchange: Callable[[Rollout], list[Rollout]] | None = None  # gets each rollout, and gives other runs'
        self.scores_best = True  # at the end of the call
        self.earlier_episode_length = 0.0  # of the latest evaluation, in any turn but the first

    @property
    def env_step(self) -> int:
        """The env steps of all of the agent's training so far."""
        return self._counters.env_step + self.uncounted_steps

    @property
    def train_iter(self) -> int:
        """The gradient steps of all of the agent's training so far."""
        return self._counters.train_iter

    def record(self, name: str, value: float) -> None:
        """Add a metric to the next row. Its latest value counts."""
        self.recorded[name] = float(value)

    def log_now(self) -> None:
        """Have a row of metrics logged as soon as this cycle's updates are done."""
        self.wants_row = True

    def updates_until_due(self, *periods: int) -> int:
        """For a loop without envs: the gradient steps up to the next row, multiple of ``periods``, or the end."""
        done = self.train_iter
        return min(self.last_step - done, *(period - done % period for period in (*periods, *self.log_periods)))


class Step:
    """One step of all collecting envs, as ``on_step`` gets it. Each attribute has an entry for each env.

    Actions and observations are in the env's own units. They are converted only if they are read.
    """

    def __init__(self, state: AgentState, outputs: Array, steps: Steps) -> None:
        self._state = state
        self._infos = copy.copy(steps.infos)
        self._valid = steps.valid
        # Copies, since the next step may fill the same arrays.
        arrays = (outputs, steps.next_obs, steps.reward, steps.terminated, steps.truncated)
        self._outputs, self._rows, self.reward, self.terminated, self.truncated = (to_numpy(x).copy() for x in arrays)

    @functools.cached_property
    def action(self) -> Any:
        return self._state.actions.to_env(self._outputs)

    @functools.cached_property
    def next_obs(self) -> Any:
        """What the step led to, also where that ended the episode."""
        return put_together(self._state.observations.space, self._state.observations.split(self._rows))

    @functools.cached_property
    def info(self) -> list[Any]:
        """An env that has spent the step on a reset has ``{'no_step': True}``."""
        flags = [True] * len(self._infos) if self._valid is None else self._valid.tolist()
        return [info if is_step else {"no_step": True} for info, is_step in zip(self._infos, flags, strict=True)]


class Callback:
    """Hooks into training. Override those that you need; any of them ends the run by returning True.

    A hook that no callback overrides is never called, and costs nothing.
    """

    # Whether a hook may change what the env reads, other than through `agent.envs`. Workers would not see that.
    may_edit_envs = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if unknown := [name for name in vars(cls) if name.startswith("on_") and name not in HOOKS]:
            raise UsageTypeError(
                f"{cls.__name__}.{unknown[0]} would never be called. The hooks are {', '.join(HOOKS)}."
            )

    def on_train_start(self, run: RunContext) -> bool | None:
        """Before the first step of a ``train`` or ``resume`` call."""

    def on_rollout_start(self, run: RunContext) -> bool | None:
        """Before each rollout is collected."""

    def on_step(self, run: RunContext, step: Step) -> bool | None:
        """After each step of the collecting envs."""

    def on_rollout_end(self, run: RunContext, rollout: Rollout) -> bool | None:
        """Before the policy learns from a rollout. Changes to its arrays, such as ``reward``, are learned from."""

    def on_evaluation(self, run: RunContext, evaluation: Evaluation) -> bool | None:
        """After each evaluation, before its row is logged."""

    def on_log(self, run: RunContext, row: Row) -> bool | None:
        """With each row of metrics."""

    def on_train_end(self, run: RunContext) -> bool | None:
        """After the last checkpoint of a call that has ended without an error."""


HOOKS = tuple(name for name in vars(Callback) if name.startswith("on_"))
ENV_HOOKS = ("on_rollout_start", "on_step", "on_rollout_end")  # those that need envs that collect
_SB3_HOOKS = {f"_{name.replace('train', 'training')}": name for name in (*ENV_HOOKS, "on_train_start", "on_train_end")}

CallbackLike = Callback | Callable[[Row], object]


class FunctionCallback(Callback):
    """A plain function of each row of metrics, as a callback."""

    def __init__(self, function: Callable[[Row], Any]) -> None:
        self._function = function

    def on_log(self, run: RunContext, row: Row) -> bool | None:
        return self._function(row)


class RNDCallback(Callback):
    """Adds random network distillation's intrinsic reward to each rollout: ``PPOF.train(reward_model='rnd')``."""

    may_edit_envs = False

    def on_rollout_end(self, run: RunContext, rollout: Rollout) -> None:
        rollout.bonus = like(rollout.reward, run.policy.rnd.bonus(rollout, run.policy.generator))


def as_callbacks(given: Sequence[CallbackLike] | None) -> list[Callback]:
    """The argument ``callbacks=``, checked."""
    is_list = isinstance(given, list | tuple | None)
    if not is_list or not all(isinstance(each, Callback) or callable(each) for each in given or ()):
        raise UsageTypeError(f"callbacks must be a list of functions or of ding_like.Callback objects, not {given!r}.")
    for each in given or ():
        if isinstance(each, type) and issubclass(each, Callback):
            raise UsageTypeError(f"callbacks takes objects, and not classes. Pass {each.__name__}().")
        for theirs, ours in _SB3_HOOKS.items():
            if isinstance(each, Callback) and hasattr(each, theirs) and not _overrides(each, ours):
                raise UsageTypeError(
                    f"{type(each).__name__}.{theirs} is Stable-Baselines3's name, and would never be called. "
                    f"Here it is {ours}, which gets the run as an argument, and ends it by returning True."
                )
    return [each if isinstance(each, Callback) else FunctionCallback(each) for each in given or ()]


def _overrides(callback: Callback, hook: str) -> bool:
    return getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)


def _is_true(answer: Any) -> bool:
    """Only a boolean counts, of Python, NumPy or torch, and not whatever a lambda happens to give back."""
    return answer is True or (getattr(answer, "shape", None) == () and answer.item() is True)


class CallbackList:
    """Dispatches each hook of a run to the callbacks that override it."""

    def __init__(self, callbacks: Sequence[Callback], run: RunContext) -> None:
        self.run = run
        self._hooks = {name: [getattr(each, name) for each in callbacks if _overrides(each, name)] for name in HOOKS}

    def has(self, name: str) -> bool:
        return bool(self._hooks[name])

    def dispatch(self, name: str, *arguments: Any) -> bool:
        """Gives whether any callback has run."""
        for hook in self._hooks[name]:
            # Each gets its own copy of a row, so that none can change what is logged.
            answer = hook(self.run, *(dict(each) if isinstance(each, dict) else each for each in arguments))
            if _is_true(answer):
                self.run.wants_stop = True
        return self.has(name)
