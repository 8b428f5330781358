"""The runner: repeats a loop's cycle until something ends it, and evaluates, logs and saves in between.

It serves online agents, offline agents and the stages of the Trainer.
"""

import math
import time
from collections.abc import Sequence
from typing import Any

from ding_like.checkpoint.snapshot import TrainProgress
from ding_like.collect.evaluator import Evaluator
from ding_like.loggers.base import Logger, Row
from ding_like.loggers.csv import COLUMNS
from ding_like.training.callbacks import CallbackList
from ding_like.training.loops import Loop
from ding_like.training.signals import Interrupts
from ding_like.training.store import Store
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_STOPPED_BY_CALLBACK = "a callback returned True"
# However few its iterations, a run gets a curve: there is a row after this many env steps, or this much growth.
_STEPS_PER_ROW = 1000
_GROWTH_PER_ROW = 0.05


class Runner:
    """Runs one ``train`` call. A signal takes effect only while collecting or evaluating, where all can be saved."""

    def __init__(
        self,
        loop: Loop,
        callbacks: CallbackList,
        progress: TrainProgress,
        store: Store,
        interrupts: Interrupts,
        evaluator: Evaluator | None = None,
        loggers: Sequence[Logger] = (),
    ) -> None:
        self.loop = loop
        self.callbacks = callbacks
        self.progress = progress
        self.store = store
        self.interrupts = interrupts
        self.evaluator = evaluator
        self.loggers = loggers
        self.context = callbacks.run
        self.args = callbacks.run.args
        self.counters = loop.counters
        self.best = store.best_value()
        self.saved_on_break = False  # whether a call that raised could still take a snapshot
        self.context.last_step = progress.first_step + self.args.step
        self._began = time.monotonic() - progress.seconds
        self._recorded_names: set[str] = set()

    def run(self) -> None:
        with self.interrupts.holding():
            try:
                self._dispatch("on_train_start")
                if self.evaluator and self.context.earlier_episode_length:
                    self.evaluator.schedule.go_on(self.context.earlier_episode_length)
                self._snapshot()
                while not self._periodic_tasks():
                    self._cycle()
                self._score_best()
                self._snapshot()
            except BaseException as error:
                self._save_after_break(error)
                raise
            self.store.save_final()
        self._dispatch("on_train_end")

    def _cycle(self) -> None:
        with self.interrupts.holding(False):
            self.loop.collect()
        self.loop.review()
        with self.interrupts.changing_state():
            self.loop.learn()
            self.loop.check_finite()
        for logger in self.loggers:
            logger.advance(self.counters.step)

    def _dispatch(self, hook: str, *arguments: Any) -> None:
        if self.callbacks.dispatch(hook, *arguments):
            self.loop.note_callback()

    def _periodic_tasks(self) -> bool:
        """Log, evaluate and save as is due, and say whether the run has ended. A task that is broken off stays due."""
        progress = self.progress
        if progress.ended:
            return True
        reason = self._reason_to_end()
        evaluates = self._evaluation_due()

        row = None
        if not (reason or evaluates) and self._row_due():
            row = self._row()
            self._dispatch("on_log", row)
            if self.context.wants_stop:  # the row then waits for the last evaluation
                reason = _STOPPED_BY_CALLBACK
            else:
                self._log(row)
        if self.evaluator and (reason or evaluates):
            self._evaluate(self.evaluator, row or self._row(), reason)
        elif reason:
            progress.ended = reason
            last_row = row or self._row()
            self._log(last_row)
            if row is None:
                self._dispatch("on_log", last_row)

        saves = self._has_passed(self.args.n_iter_save_ckpt, progress.saved)
        if saves:
            self.store.save_periodic(self.loop.iteration)
            progress.saved = self.loop.iteration
        if not progress.ended and self.store.snapshot_due(saves):
            self._snapshot()
        return bool(progress.ended)

    def _has_passed(self, period: int, last: int) -> bool:
        """Whether a multiple of ``period`` has come since the iteration ``last``."""
        return self.loop.iteration // period > last // period

    def _row_due(self) -> bool:
        has_passed = any(self._has_passed(period, self.progress.logged) for period in self.context.log_periods)
        logged = self.progress.logged_step or self.progress.first_step
        is_sparse = self.counters.env_step - logged >= max(_STEPS_PER_ROW, _GROWTH_PER_ROW * logged)
        return has_passed or self.context.wants_row or (is_sparse and self.evaluator is not None)

    def _evaluation_due(self) -> bool:
        if self.evaluator is None:
            return False
        # The first evaluation is the curve's start, and the score that loaded weights must be beaten by.
        if self.best == -math.inf and self.evaluator.scores_untrained:
            return True
        return self.evaluator.schedule.is_due(self.progress.evaluated) and self.loop.can_release_envs()

    def _reason_to_end(self) -> str | None:
        step = self.counters.step
        if step >= self.context.last_step:
            return "the steps are used up"
        if self.context.wants_stop:
            return "a callback has ended it"  # Stable-Baselines3's do so by returning False
        has_new_steps = step not in (self.progress.first_step, self.progress.logged_step)
        if has_new_steps and self.args.max_seconds and self._seconds() >= self.args.max_seconds:
            return "the time is up"
        return None

    def _evaluate(self, evaluator: Evaluator, row: Row, reason: str | None) -> None:
        """Evaluate, log ``row`` with the result, and keep the policy if it is the best so far."""
        progress = self.progress
        with self.interrupts.holding(False):
            if not reason:
                self.loop.release_envs()
            result = evaluator.evaluate(learned=self.counters.train_iter > progress.first_iter, last=bool(reason))
            lead = evaluator.lead(result, self.best, last=bool(reason))
        self._dispatch("on_evaluation", result)

        progress.best_needs_score = not result.solved
        progress.evaluated = evaluator.schedule.position
        progress.solved = result.solved
        progress.without_gain = 0 if lead > 0 else progress.without_gain + 1
        if result.solved:
            reason = f"solved, with {result.mean:.4g} over {result.episodes} fresh episodes"
        elif progress.without_gain >= (self.args.patience or math.inf):
            reason = reason or f"{self.args.patience} evaluations brought no gain"
        progress.ended = reason
        if lead >= 0:
            self.best = result.mean if result.final_mean is None else result.final_mean
            progress.best_step = self.counters.step
            progress.cost_excess = result.cost_excess

        row = self._with_recorded(row) | {"seconds": self._run_seconds()}
        row |= result.metrics("eval") | progress.baseline
        self._log(row)
        if lead >= 0:
            self._snapshot()
        self._dispatch("on_log", row)
        if self.context.wants_stop:
            progress.ended = reason or _STOPPED_BY_CALLBACK

    def _score_best(self) -> None:
        if not (self.evaluator and self.progress.best_needs_score and self.context.scores_best):
            return
        with self.interrupts.holding(False):
            result = self.evaluator.score_best()
        if result:
            self.best, self.progress.best_is_cut = result.mean, result.cut_share > 0
            self.progress.cost_excess = result.cost_excess
            if self.progress.best_step != self.counters.step:  # or the last snapshot, which is next, writes it
                self.store.set_best_value(self.best)
        self.progress.best_needs_score = False

    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _run_seconds(self) -> float:
        return round(self.progress.earlier_seconds + self._seconds(), 3)

    def _row(self) -> Row:
        self.context.wants_row = False
        row: Row = {"env_step": self.counters.env_step, "train_iter": self.counters.train_iter}
        row["seconds"] = self._run_seconds()
        return self._with_recorded(row | self.loop.metrics())

    def _with_recorded(self, row: Row) -> Row:
        """``row``, with the metrics that callbacks have recorded since the last."""
        recorded, self.context.recorded = self.context.recorded, {}
        if taken := recorded.keys() & {*COLUMNS, *(row.keys() - self._recorded_names)}:
            raise UsageError(f"A callback records {taken.pop()!r}, which the run logs itself. Choose another name.")
        self._recorded_names.update(recorded)
        return row | recorded

    def _log(self, row: Row) -> None:
        with self.interrupts.changing_state():
            self.store.log(row)
            self.progress.logged = self.loop.iteration
            self.progress.logged_step = self.counters.step
        for logger in self.loggers:
            logger.log(row)

    def _snapshot(self) -> None:
        self.progress.seconds = self._seconds()
        is_best = self.progress.best_step == self.counters.step
        with self.interrupts.changing_state():
            self.store.snapshot(self.progress, self.best if is_best else None)

    def _save_after_break(self, error: BaseException) -> None:
        if self.evaluator:
            self.evaluator.restore_policy()
        if self.interrupts.is_half_changed:
            return
        if isinstance(error, Exception):
            self.loop.check_finite(thoroughly=True)  # NaN weights give NaN actions, for which the env would be blamed
        try:
            self._snapshot()
            self.saved_on_break = True
        except (OSError, FloatingPointError) as failure:
            log.warning(f"Saving failed: {failure}")
