"""Runs a loop until something ends it, and evaluates, logs and saves along the way."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ding_like.checkpoint.checkpoint import Checkpoint, CheckpointMeta, check_state, checkpoint_content, diverged
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.snapshot import TrainArgs, TrainProgress
from ding_like.checkpoint.tensor_files import write_tensors
from ding_like.collect.evaluator import Evaluator
from ding_like.loggers.base import Logger, ProgressLogger
from ding_like.loggers.csv import CSVLogger, Row
from ding_like.training.loops import Loop
from ding_like.training.signals import Interrupts
from ding_like.training.store import Snapshots
from ding_like.utils.log import log

Callback = Callable[[Row], object]

_CALLED_OFF = "a callback returned True"


@dataclass(frozen=True)
class Records:
    """Where a run leaves its traces."""

    folder: RunFolder
    origin: CheckpointMeta
    snapshots: Snapshots
    table: CSVLogger
    progress: ProgressLogger
    trackers: Sequence[Logger]
    callbacks: Sequence[Callback]


class Driver:
    def __init__(
        self,
        loop: Loop,
        judge: Evaluator | None,
        plan: TrainArgs,
        standing: TrainProgress,
        records: Records,
        interrupts: Interrupts,
    ) -> None:
        self.loop, self.judge, self.plan, self.standing = loop, judge, plan, standing
        self.records, self.folder, self.interrupts = records, records.folder, interrupts
        self.core, self.policy, self.counters = loop.core, loop.policy, loop.policy.counters
        best = self.folder.best
        self.best: float = Checkpoint(best).content["eval_value"] if best.is_file() else -math.inf
        self._began = time.monotonic() - standing.seconds
        loop.aim_at(standing.first_step + plan.step)
        self._can_save = True  # false while learning or saving, which leave things half done if they fail

    def run(self) -> None:
        with self.interrupts.holding():
            try:
                self._snapshot()
                while not self._tend():
                    self._cycle()
                self._snapshot()
            except BaseException as error:
                self._rescue(error)
                raise
            self._save(self.folder.final)
        self.records.progress.close()
        best = f" The best evaluation, {self.best:.4g}, is in {self.folder.best}." if self.judge else ""
        log.info(
            f"Stopped at step {self.counters.step:,} after {self.standing.seconds:.1f} s: {self.standing.ended}.{best}"
        )

    def _cycle(self) -> None:
        with self.interrupts.holding(False):
            rollout = self.loop.collect()
        self._can_save = False
        self.loop.learn(rollout)
        if name := self.loop.learner.unusable_metric():
            raise diverged(name, self.counters)
        self._can_save = True
        self.records.progress.advance(self.counters.step)

    def _tend(self) -> bool:
        """Do what is due, and say whether the run has ended. A duty that is broken off stays due."""
        plan, standing, iteration = self.plan, self.standing, self.policy.iteration
        if standing.ended:
            return True

        def due(period: int, last: int) -> bool:
            return iteration // period > last // period

        reason, row = self._limit_reached(), None
        # The first evaluation is the curve's start, and the mark that loaded weights have set.
        now, period = self.core.evaluation_clock()
        evaluating = self.judge is not None and (
            (self.best == -math.inf and self.judge.scores_untrained) or now // period != standing.evaluated // period
        )
        asked = pilot.logs if (pilot := self.loop.pilot) else False
        if not (reason or evaluating) and (asked or due(plan.n_iter_log_show, standing.logged)):
            if self._called_off(row := self._row()):
                reason = _CALLED_OFF
            else:
                self._log(row)
        if self.judge and (reason or evaluating):
            self._judge(self.judge, row or self._row(), reason)
        elif reason:
            standing.ended = reason
            self._log(last := row or self._row())
            if row is None:
                self._called_off(last)

        if saving := due(plan.n_iter_save_ckpt, standing.saved):
            self._save(self.folder.periodic(iteration), durable=False)  # there are many, and the snapshot is
            self.folder.prune()
            standing.saved = iteration
        if not standing.ended and self.records.snapshots.due(saving):
            self._snapshot()
        return bool(standing.ended)

    def _limit_reached(self) -> str | None:
        steps = self.counters.step - self.standing.first_step
        if steps >= self.plan.step:
            return "the steps are used up"
        if self.loop.pilot and self.loop.pilot.ends:
            return "a callback has ended it"
        is_new = self.counters.step != self.standing.logged_step
        return "the time is up" if steps and is_new and self._seconds() >= (self.plan.max_seconds or math.inf) else None

    def _judge(self, judge: Evaluator, row: Row, reason: str | None) -> None:
        standing = self.standing
        with self.interrupts.holding(False):
            result = judge.evaluate(learned=self.counters.train_iter > standing.first_iter, last=bool(reason))
        improved = result.solved or result.mean > self.best
        standing.evaluated, standing.solved = self.core.evaluation_clock()[0], result.solved
        standing.without_gain = 0 if improved else standing.without_gain + 1
        if result.solved:
            reason = f"solved, with {result.mean:.4g} over {result.episodes} fresh episodes"
        elif standing.without_gain >= (self.plan.patience or math.inf):
            reason = reason or f"{self.plan.patience} evaluations brought no gain"
        standing.ended = reason
        if improved:
            self.best, standing.best_step = result.mean, self.counters.step
        row |= {"eval_return": result.mean, "eval_std": result.std, "eval_episodes": result.episodes}
        self._log(row := row | {"seconds": self._run_seconds()})
        if improved:
            self._snapshot()
        if self._called_off(row):
            standing.ended = reason or _CALLED_OFF

    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _run_seconds(self) -> float:
        return round(self.standing.earlier_seconds + self._seconds(), 3)

    def _row(self) -> Row:
        row: Row = {"env_step": self.counters.env_step, "train_iter": self.counters.train_iter}
        row["seconds"] = self._run_seconds()
        if self.loop.returns:
            row["train_return"] = statistics.fmean(self.loop.returns)
        return row | self.loop.learner.report()

    def _log(self, row: Row) -> None:
        self._can_save = False
        self.records.table.log(row)
        self.standing.logged, self.standing.logged_step = self.policy.iteration, self.counters.step
        self._can_save = True
        for tracker in (*self.records.trackers, self.records.progress):
            tracker.log(row)

    def _called_off(self, row: Row) -> bool:
        answers = [callback(dict(row)) for callback in self.records.callbacks]
        return any(answer is True or answer is np.True_ for answer in answers)  # not whatever a lambda gives back

    def _save(self, path: Path, durable: bool = True) -> None:
        write_tensors(path, checkpoint_content(self.core, self.records.origin), durable=durable)

    def _snapshot(self) -> None:
        standing, self._can_save = self.standing, False
        standing.seconds = self._seconds()
        is_best = standing.best_step == self.counters.step
        self.records.snapshots.take(standing, self.records.table, self.best if is_best else None)
        self._can_save = True

    def _rescue(self, error: BaseException) -> None:
        self.records.progress.close()
        if isinstance(error, Exception) and self._can_save:
            check_state(self.core)  # NaN weights give NaN actions, for which the env would get the blame
        try:
            if saved := self._can_save:
                self._snapshot()
        except (OSError, FloatingPointError) as failure:
            saved = False
            log.warning(f"Saving failed: {failure}")
        if self.folder.snapshot.is_file():
            state = "It is saved" if saved else "Its last snapshot stands"
            log.warning(
                f"Training broke off at {self.counters}. {state}: "
                f"ding_like.load({str(self.folder.path)!r}).resume() goes on."
            )
