"""Evaluation without an env."""

import functools

import torch

from ding_like.collect.evaluator import Evaluation, Evaluator
from ding_like.data.batch import Batch
from ding_like.data.datasets.dataset import Dataset
from ding_like.data.datasets.tensors import as_tensors
from ding_like.offline.models.fitted_q import FittedQ, start_values
from ding_like.offline.models.fitter import check_fit_memory
from ding_like.policy.state import AgentState
from ding_like.utils.seeding import Stream, derive_seed, seeded_scope


class FQEEvaluator(Evaluator):
    """Fitted-Q evaluation. Each time it fits a new model from the same seed, so scores differ by the policy alone."""

    scores_untrained = False  # the data says little about the actions of such a policy

    def __init__(self, state: AgentState, dataset: Dataset) -> None:
        super().__init__(state)
        check_fit_memory(state.policy.cfg.fqe)  # now, and not at the first evaluation
        self._dataset = dataset

    @functools.cached_property
    def _rows(self) -> Batch:
        state = self.state
        return as_tensors(self._dataset, state.observations, state.actions, state.policy.device)

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:  # noqa: ARG002
        state = self.state
        policy = state.policy
        seed = derive_seed(state.config.seed, Stream.EVALUATE)
        act = torch.no_grad()(lambda obs: policy.act_on_tensor(obs, None))
        with seeded_scope(policy, seed):
            fitted = FittedQ(policy.cfg.fqe, state.observations, state.actions, policy.device, policy.compile)
            values = start_values(fitted, self._rows, act, seed)
        return Evaluation(values.mean().item(), values.std(correction=0).item(), episodes=0, solved=False)
