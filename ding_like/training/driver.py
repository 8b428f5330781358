"""Runs a loop until something ends it, and evaluates, logs and saves along the way."""

import math
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from ding_like.console import say
from ding_like.policy.actor import Actor
from ding_like.policy.compiling import Compilation
from ding_like.training.checkpoint import Checkpoint, Origin, write_checkpoint
from ding_like.training.episodes import Player
from ding_like.training.evaluator import Evaluation, evaluate
from ding_like.training.folder import RunFolder
from ding_like.training.loops import Loop
from ding_like.training.process import borrowed
from ding_like.training.seeds import Stream, derive
from ding_like.training.trackers import Progress, Row, Tracker


@dataclass(frozen=True)
class Plan:
    """What one ``train`` call was asked for."""

    step: int
    max_seconds: float | None
    patience: int | None
    n_iter_log_show: int
    n_iter_save_ckpt: int
    collector_env_num: int
    evaluator_env_num: int
    context: str | None
    debug: bool
    curious: bool = False  # whether random network distillation adds to the rewards

    def ending(self, stop_value: float) -> str:
        ends = [f"when a return of {stop_value:g} is confirmed"] if stop_value < math.inf else []
        ends += [f"after {self.max_seconds:g} s"] if self.max_seconds else []
        ends += [f"after {self.patience} evaluations without a gain"] if self.patience else []
        if not ends:
            return f"It ends after {self.step:,} steps; max_seconds=, patience= or cfg.env.stop_value end it sooner."
        return f"It ends {', '.join(ends)}, or after {self.step:,} steps."


class _Every:
    """Due whenever a count has passed another multiple of ``period``."""

    def __init__(self, period: int, count: int) -> None:
        self._period, self._multiple = period, count // period

    def due(self, count: int) -> bool:
        before, self._multiple = self._multiple, count // self._period
        return self._multiple > before


class Driver:
    def __init__(self, loop: Loop, player: Player, folder: RunFolder, origin: Origin, trackers: list[Tracker]) -> None:
        self.loop, self.player, self.folder, self.origin, self.trackers = loop, player, folder, origin, trackers
        self.core, self.policy, self.counters = loop.core, loop.policy, loop.policy.counters
        self.best: float = Checkpoint(folder.best).content["eval_value"] if folder.best.is_file() else -math.inf
        self._earlier_seconds = sum(row["seconds"] for row in folder.rows()[-1:])
        self._began, self._first_iter = time.monotonic(), self.counters.train_iter
        self._without_gain = 0
        self._greedy = Actor(self.policy, Compilation(self.policy), player.group.size)

    def run(self, plan: Plan, progress: Progress) -> None:
        policy, counters, last_step = self.policy, self.counters, self.counters.env_step + plan.step
        deadline = self._began + (plan.max_seconds or math.inf)
        periods = (self.core.config.policy.eval.evaluator.eval_freq, plan.n_iter_log_show, plan.n_iter_save_ckpt)
        evaluating, logging, saving = (_Every(period, policy.iteration) for period in periods)

        if not self.folder.best.is_file():
            self._evaluate()  # the curve's start, and the mark that loaded weights have set
        reason = None
        while reason is None:
            self.loop.cycle()
            progress.advance(counters.env_step)
            if counters.env_step >= last_step:
                reason = "the steps are used up"
            elif time.monotonic() >= deadline:
                reason = "the time is up"

            iteration = policy.iteration
            log_due = logging.due(iteration)
            if evaluating.due(iteration) or reason:
                if (evaluation := self._evaluate(last=reason is not None)).solved:
                    reason = f"solved, with {evaluation.mean:.4g} over {evaluation.episodes} fresh episodes"
                elif self._without_gain >= (plan.patience or math.inf):
                    reason = reason or f"{plan.patience} evaluations brought no gain"
            elif log_due:
                self._log({})
            if saving.due(iteration):
                self._save(self.folder.periodic(iteration))
                self.folder.prune()

        self._save(self.folder.final)
        progress.close()
        say(
            f"Stopped at step {counters.env_step:,} after {time.monotonic() - self._began:.1f} s: {reason}. "
            f"The best evaluation, {self.best:.4g}, is in {self.folder.best}."
        )

    def _evaluate(self, last: bool = False) -> Evaluation:
        if self.player.group is self.loop.group and not last:
            self.loop.lend_envs(self.player.cap)
        core, learned = self.core, self.counters.train_iter > self._first_iter
        metrics = self._learner_metrics()

        def seed(*position: int) -> int:
            return derive(core.config.seed, Stream.EVALUATE, self.counters.env_step, *position)

        act = self._greedy if core.evaluates_greedily else core.acting(False, seed())
        with borrowed(self.policy, seed()):  # a model that draws noise of its own must not use up training's
            result = evaluate(lambda numbers: self.player.scores(act, map(seed, numbers)), core.config.env, learned)
        if result.solved or result.mean > self.best:
            self._save(self.folder.best, result.mean)
            self.best, self._without_gain = result.mean, 0
        else:
            self._without_gain += 1
        self._log({**metrics, "eval_return": result.mean, "eval_std": result.std, "eval_episodes": result.episodes})
        return result

    def _learner_metrics(self) -> Row:
        metrics = self.loop.learner.report()
        if bad := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise FloatingPointError(
                f"Training diverged: {bad[0]} was NaN or infinite by env step {self.counters.env_step}. "
                "Try a lower learning rate, or cfg.env.norm_obs and cfg.env.norm_reward."
            )
        return metrics

    def _log(self, extra: Row) -> None:
        row: Row = {"env_step": self.counters.env_step, "train_iter": self.counters.train_iter}
        row["seconds"] = round(self._earlier_seconds + time.monotonic() - self._began, 3)
        if self.loop.returns:
            row["train_return"] = statistics.fmean(self.loop.returns)
        row |= self._learner_metrics() | extra
        for tracker in self.trackers:
            tracker.log(row)

    def _save(self, path: Path, eval_value: float | None = None) -> None:
        write_checkpoint(path, self.core, self.origin, eval_value)
