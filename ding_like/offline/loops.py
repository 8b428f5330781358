"""Cycles of gradient steps on data that is already there."""

from typing import Any

from ding_like.checkpoint.snapshot import TrainArgs
from ding_like.data.datasets.tensors import as_tensors
from ding_like.data.replay.mixed import MixedSampler
from ding_like.data.replay.ring import RingBuffer
from ding_like.learn.learner import Learner
from ding_like.offline.models.fitter import ROUND
from ding_like.offline.policies.mopo import Rules
from ding_like.policy.state import AgentState
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.loops import Loop
from ding_like.utils.log import log


class OfflineLoop(Loop):
    """A cycle ends wherever something is due, so that intervals and the run's end are exact."""

    def __init__(self, core: AgentState, lessons: BoundDataset, plan: TrainArgs) -> None:
        super().__init__(core, Learner(core.policy, lambda drawn: self.sampled.gather(drawn)))
        self.data = lessons.replay(core)
        self.sampled: RingBuffer | MixedSampler = self.data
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
                self.learner.step(self.sampled.sample_indices(batch_size, policy.generator))


class ModelLoop(OfflineLoop):
    """First fits the dynamics. Then most of each batch is imagined. What was imagined is not saved, but made anew."""

    def __init__(self, core: AgentState, lessons: BoundDataset, plan: TrainArgs, rules: Rules | None) -> None:
        super().__init__(core, lessons, plan)
        cfg, policy, self._rules = self.cfg.rollout, self.policy, rules
        self._imagined = RingBuffer(cfg.kept * cfg.starts * cfg.length, policy.device)
        self.sampled = MixedSampler(self._imagined, self.data, cfg.real_share, self.cfg.learn.batch_size)
        self.periods.append(cfg.every)
        if not policy.dynamics.finished:
            rows = as_tensors(lessons.dataset, core.observations, core.actions, policy.device)
            policy.dynamics.set_data(rows, core.config.seed)

    def learn(self, collected: Any, /) -> None:
        policy, cfg = self.policy, self.cfg.rollout
        if not (dynamics := policy.dynamics).finished:
            error = dynamics.fit(ROUND)["holdout_error"]
            if dynamics.finished:
                log.info(f"The dynamics model is fitted. On held-out steps, it leaves {error:.2%} of the variance.")
            return
        if not self._imagined or policy.counters.train_iter % cfg.every == 0:
            starts = self.data.gather(self.data.sample_indices(cfg.starts, policy.generator)).obs
            self._imagined.append(policy.model_rollout(starts, self._rules))
        super().learn(collected)
