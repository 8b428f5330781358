"""What every training loop is: one cycle of collecting and learning, which a ``Runner`` repeats."""

import statistics
from dataclasses import dataclass
from typing import Any

import torch

from ding_like.checkpoint.checkpoint import check_finite
from ding_like.collect.collector import CollectorBase
from ding_like.collect.episode_infos import mean_infos
from ding_like.learn.learner import Learner
from ding_like.learn.trainable import Counters
from ding_like.loggers.base import Row
from ding_like.loggers.csv import COLUMNS
from ding_like.policy.state import AgentState
from ding_like.training.callbacks import CallbackList
from ding_like.utils.errors import UsageError


class Loop:
    """The cycle that a ``Runner`` repeats.

    A signal may break ``collect`` off at any point, so it changes what is saved only within
    ``Interrupts.changing_state``. ``learn`` runs to its end.
    """

    counters: Counters

    @property
    def iteration(self) -> int:
        """The count in which the intervals of logging and saving are given."""
        return self.counters.train_iter

    def collect(self) -> None:
        pass

    def review(self) -> None:
        """Show callbacks what has been collected. If one raises, the run is as it was before ``collect``."""

    def learn(self) -> None:
        raise NotImplementedError

    def note_callback(self) -> None:
        """A callback has run, and may have changed anything."""

    def can_release_envs(self) -> bool:
        """Whether evaluation may take place now, if it needs the envs that collect."""
        return True

    def release_envs(self) -> None:
        """Evaluation is about to begin, and collecting will go on after it."""

    def metrics(self) -> Row:
        """The means since the last call."""
        return {}

    def check_finite(self, *, thoroughly: bool = False) -> None:
        """Raise if training has diverged. Unless ``thoroughly``, it is cheap enough for every cycle."""


class PolicyLoop(Loop):
    """A loop that trains an agent's policy."""

    update_remainder = 0  # see ``ReplayLoop``

    def __init__(self, state: AgentState, callbacks: CallbackList, learner: Learner) -> None:
        self.state = state
        self.policy = state.policy
        self.counters = state.policy.counters
        self.cfg: Any = state.policy.cfg  # each loop reads the keys of its own family
        self.callbacks = callbacks
        self.learner = learner
        self.collector = CollectorBase()  # which has the latest training episodes, if there are any

    @property
    def iteration(self) -> int:
        return self.policy.iteration

    def note_callback(self) -> None:
        self.learner.note_callback()

    def dispatch(self, hook: str, *arguments: Any) -> None:
        if self.callbacks.dispatch(hook, *arguments):
            self.note_callback()

    def state_dict(self) -> dict[str, Any]:
        """What else a snapshot must hold for this kind of loop to go on as if it had not been broken off."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The reverse of ``state_dict``."""

    def schedule_learning_rate(self, position: int) -> None:
        """Apply ``learn.lr_scheduler``: a linear decay to a share of the first rate."""
        if self.cfg.learn.lr_scheduler:
            length, final = self.cfg.learn.lr_scheduler
            progress = min(position / length, 1)
            for optimizer in self.policy.optimizers:
                torch.mul(optimizer.base_lr, 1 + (final - 1) * progress, out=optimizer.lr)

    def metrics(self) -> Row:
        means = self.learner.report()
        if taken := means.keys() & COLUMNS:
            raise UsageError(f"update() returns {taken.pop()!r}, which is a column of every run. Choose another name.")
        returns = self.collector.returns
        row = {"train_return": statistics.fmean(returns)} if returns else {}
        return row | mean_infos(self.collector.infos, "train_") | means

    def check_finite(self, *, thoroughly: bool = False) -> None:
        names = [] if thoroughly else self.learner.non_finite_metrics()
        if names or thoroughly:  # the weights decide: a metric, such as a mean over no rows, may be NaN by itself
            check_finite(self.state, names)


@dataclass(frozen=True)
class LoopOptions:
    """Where an online loop can be made to count its steps as Stable-Baselines3 does."""

    full_rollouts: bool = False  # make up for the steps that a vector env spends on resets
    waits_for_batch: bool = True  # start updates only once the replay buffer holds a whole batch
