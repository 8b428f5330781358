"""Cycles of gradient steps on data that is already there."""

from typing import Any

from ding_like.console import say
from ding_like.data.mixture import Mixture
from ding_like.data.ring import Ring
from ding_like.data.stored import as_tensors
from ding_like.offline.models.fitter import ROUND
from ding_like.offline.policies.mopo import Rules
from ding_like.policy.learner import Learner
from ding_like.training.core import Core
from ding_like.training.lessons import Lessons
from ding_like.training.loops import Loop
from ding_like.training.plan import Plan


class OfflineLoop(Loop):
    """A cycle ends wherever something is due, so that intervals and the run's end are exact."""

    def __init__(self, core: Core, lessons: Lessons, plan: Plan) -> None:
        super().__init__(core, Learner(core.policy, lambda drawn: self.sampled.gather(drawn)))
        self.data = lessons.replay(core)
        self.sampled: Ring | Mixture = self.data
        self.periods = [ROUND, plan.n_iter_log_show, plan.n_iter_save_ckpt, self.cfg.eval.evaluator.eval_freq]

    def aim_at(self, last_step: int, /) -> None:
        self._last_step = last_step

    def collect(self) -> Any:
        return None

    def learn(self, _collected: Any, /) -> None:
        policy, done, batch_size = self.policy, self.policy.counters.train_iter, self.cfg.learn.batch_size
        updates = min(self._last_step - done, *(period - done % period for period in self.periods))
        with policy.learning(done - done % ROUND):
            for _ in range(updates):
                self.learner.step(self.sampled.draw(batch_size, policy.generator))


class ModelLoop(OfflineLoop):
    """First fits the dynamics. Then most of each batch is imagined. What was imagined is not saved, but made anew."""

    def __init__(self, core: Core, lessons: Lessons, plan: Plan, rules: Rules | None) -> None:
        super().__init__(core, lessons, plan)
        cfg, policy, self._rules = self.cfg.rollout, self.policy, rules
        self._imagined = Ring(cfg.kept * cfg.starts * cfg.length, policy.device)
        self.sampled = Mixture(self._imagined, self.data, cfg.real_share, self.cfg.learn.batch_size)
        self.periods.append(cfg.every)
        if not policy.dynamics.finished:
            rows = as_tensors(lessons.dataset, core.observations, core.actions, policy.device)
            policy.dynamics.study(rows, core.config.seed)

    def learn(self, collected: Any, /) -> None:
        policy, cfg = self.policy, self.cfg.rollout
        if not (dynamics := policy.dynamics).finished:
            error = dynamics.fit(ROUND)["holdout_error"]
            if dynamics.finished:
                say(f"The dynamics model is fitted. On held-out steps, it leaves {error:.2%} of the variance.")
            return
        if not self._imagined or policy.counters.train_iter % cfg.every == 0:
            starts = self.data.gather(self.data.draw(cfg.starts, policy.generator)).obs
            self._imagined.append(policy.imagine(starts, self._rules))
        super().learn(collected)
