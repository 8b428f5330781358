"""Offline training loops: cycles of gradient steps on data that is already there."""

from typing import Any

from ding_like.data.batch import Batch
from ding_like.data.datasets.tensors import as_tensors
from ding_like.data.replay.mixed import MixedSampler
from ding_like.data.replay.ring import RingBuffer
from ding_like.learn.catch_up import catch_up
from ding_like.learn.learner import Learner
from ding_like.offline.models.fitter import ROUND
from ding_like.offline.policies.mopo import MOPOPolicy, StepRules
from ding_like.policy.state import AgentState
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.callbacks import CallbackList
from ding_like.training.loops import PolicyLoop
from ding_like.utils.log import log


class OfflineLoop(PolicyLoop):
    """Gradient steps on batches of a dataset. A cycle ends wherever a task is due, so that intervals are exact."""

    def __init__(self, state: AgentState, callbacks: CallbackList, data: BoundDataset) -> None:
        super().__init__(state, callbacks, Learner(state.policy, lambda sampled: self.sampler.gather(sampled)))
        self.data = data.as_replay(state)
        self.sampler: RingBuffer | MixedSampler = self.data
        self.periods = [ROUND, callbacks.run.args.n_iter_save_ckpt, self.cfg.eval.evaluator.eval_freq]
        self._first_iter = self.counters.train_iter  # of the call

    def state_dict(self) -> dict[str, Any]:
        return {"first_iter": self._first_iter}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._first_iter = state["first_iter"]
        catch_up(self.learner, self._first_iter, self._sample)

    def _sample(self) -> Batch:
        return self.sampler.sample_indices(self.cfg.learn.batch_size, self.policy.generator)

    def learn(self) -> None:
        done = self.counters.train_iter
        updates = self.callbacks.run.updates_until_due(*self.periods)
        self.schedule_learning_rate(done - done % ROUND)  # so that where cycles end changes no result
        with self.learner.training():
            for _ in range(updates):
                self.learner.step(self._sample())
        self.counters.cycle += 1


class ModelBasedLoop(OfflineLoop):
    """MOPO's loop: first fits the dynamics model, and then takes most of each batch from rollouts in that.

    Those rollouts are saved only in snapshots. A new ``train`` call makes new ones.
    """

    policy: MOPOPolicy

    def __init__(self, state: AgentState, callbacks: CallbackList, data: BoundDataset, rules: StepRules | None) -> None:
        super().__init__(state, callbacks, data)
        cfg = self.cfg.rollout
        self._rules = rules
        self._model_data = RingBuffer(cfg.kept * cfg.starts * cfg.length, self.policy.device)
        self.sampler = MixedSampler(self._model_data, self.data, cfg.real_share, self.cfg.learn.batch_size)
        self.periods.append(cfg.every)
        if not self.policy.dynamics.finished:
            rows = as_tensors(data.dataset, state.observations, state.actions, self.policy.device)
            self.policy.dynamics.set_data(rows, state.config.seed)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "state": self._model_data.state_dict(),
            "pieces": list(self._model_data.pieces()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["state"]["capacity"] == self._model_data.capacity:  # else cfg.policy.rollout was edited
            self._model_data.load_state_dict(state["state"])
            for piece in state["pieces"]:
                self._model_data.put_back(piece)
            super().load_state_dict(state)

    def learn(self) -> None:
        dynamics = self.policy.dynamics
        if not dynamics.finished:
            error = dynamics.fit(ROUND)["holdout_error"]
            if dynamics.finished:
                log.info(f"The dynamics model is fitted. On held-out steps, it leaves {error:.2%} of the variance.")
            return
        cfg = self.cfg.rollout
        if not self._model_data or self.counters.train_iter % cfg.every == 0:
            starts = self.data.gather(self.data.sample_indices(cfg.starts, self.policy.generator)).obs
            self._model_data.append(self.policy.model_rollout(starts, self._rules))
        super().learn()
