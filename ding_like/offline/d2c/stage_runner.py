"""What is due during a stage: summaries, lines, evaluations and saves, each at its interval and at the last step."""

import math
import time
from dataclasses import dataclass
from typing import Any

from ding_like.config.trainer import Train
from ding_like.loggers.base import Logger
from ding_like.offline.d2c.base_agent import scalars, show
from ding_like.offline.d2c.stage_files import StageFiles
from ding_like.offline.d2c.stages import Stage
from ding_like.training.signals import Interrupts
from ding_like.utils.errors import NonFiniteError

_SAVE_SECONDS = 60


@dataclass
class StageRunner:
    stage: Stage
    files: StageFiles
    cfg: Train
    last_step: int
    writer: Any
    tracker: Logger | None
    evaluator: Any = None

    @property
    def periods(self) -> list[int]:
        cfg = self.cfg
        return [cfg.summary_freq, cfg.print_freq, cfg.save_freq, *([cfg.eval_freq] if self.evaluator else [])]

    def _due(self, period: int) -> bool:
        return self.stage.step % period == 0 or self.stage.step == self.last_step

    def tend(self) -> None:
        stage, cfg = self.stage, self.cfg
        if self._due(cfg.summary_freq):
            stage.write(self.writer)
            self._track(stage.key, stage.info)
        if self._due(cfg.print_freq):
            stage.print()
        if self.evaluator and self._due(cfg.eval_freq):
            results = scalars(self.evaluator.eval(stage.step))
            for name, value in results.items():
                self.writer.add_scalar(f"eval/{name}", value, stage.step)
            self.evaluator.save_eval_results()
            show("eval", stage.step, results)
            self._track("eval", results)
        if self._due(cfg.save_freq):
            self.save()

    def _track(self, group: str, info: Any) -> None:
        if self.tracker:
            named = {f"{group}/{name}": value for name, value in scalars(info).items()}
            self.tracker.log({**named, "train_iter": self.stage.step})

    def save(self) -> None:
        """Under its own prefix, a model counts as finished. An agent never does."""
        stage = self.stage
        if bad := [name for name, value in scalars(stage.info).items() if not math.isfinite(value)]:
            raise NonFiniteError(f"In stage {stage.key!r}, {bad[0]} is NaN or infinite at step {stage.step:,}.")
        self.writer.flush()
        self.files.commit(stage.save, stage.step, partial=stage.key != "agent" and stage.step < self.last_step)

    def run(self) -> None:
        """Take the stage to its last step. A signal waits until that can be saved."""
        stage, saved = self.stage, time.monotonic()
        with Interrupts() as interrupts, interrupts.holding():
            while stage.step < self.last_step:
                gaps = (period - stage.step % period for period in (stage.stride, *self.periods))
                stage.advance(min(self.last_step - stage.step, *gaps))
                self.tend()
                if self.files.step != stage.step and (interrupts.waiting or time.monotonic() - saved > _SAVE_SECONDS):
                    self.save()
                if self.files.step == stage.step:
                    saved = time.monotonic()
                    with interrupts.holding(False):
                        pass
