"""A ``train`` call that learns from a dataset."""

from contextlib import ExitStack
from dataclasses import dataclass

import torch

from ding_like.collect.episodes import EpisodeRunner
from ding_like.collect.evaluator import EpisodeEvaluator, Evaluation, Evaluator
from ding_like.data.datasets.tensors import as_tensors
from ding_like.offline.loops import ModelLoop, OfflineLoop
from ding_like.offline.models.fitted_q import FittedQ, start_values
from ding_like.offline.policies.mopo import MOPOPolicy, Rules
from ding_like.policy.state import AgentState
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.loops import Loop
from ding_like.training.memory import check_dataset_memory
from ding_like.training.session import Run
from ding_like.utils.log import log
from ding_like.utils.seeding import Stream, derive_seed, seeded_scope


class FQEEvaluator(Evaluator):
    """Each evaluation fits a new model, from the same seed, so that scores differ by the policy alone."""

    scores_untrained = False  # the data says little about the actions of such a policy

    def __init__(self, core: AgentState, lessons: BoundDataset) -> None:
        self._core, self._rows = core, as_tensors(lessons.dataset, core.observations, core.actions, core.policy.device)

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:  # noqa: ARG002
        core, policy, seed = self._core, self._core.policy, derive_seed(self._core.config.seed, Stream.EVALUATE)
        with seeded_scope(policy, seed):
            fitted = FittedQ(policy.cfg.fqe, core.observations, core.actions, policy.device, policy.compile)
            values = start_values(fitted, self._rows, torch.no_grad()(lambda obs: policy.choose(obs, None)), seed)
        return Evaluation(values.mean().item(), values.std(correction=0).item(), episodes=0, solved=False)


@dataclass
class OfflineRun(Run):
    axis = "train_iter"

    lessons: BoundDataset
    rules: Rules | None

    def start(self, stack: ExitStack) -> tuple[Loop, Evaluator]:
        core, plan, lessons = self.core, self.plan, self.lessons
        check_dataset_memory(core, len(lessons.dataset))
        lessons.observe(core)
        model_based = isinstance(core.policy, MOPOPolicy)
        loop = ModelLoop(core, lessons, plan, self.rules) if model_based else OfflineLoop(core, lessons, plan)
        if self.judge is None:
            log.info("There is no env, so fitted-Q evaluation chooses the best. Its scores are discounted estimates.")
            return loop, FQEEvaluator(core, lessons)
        group = stack.enter_context(core.envs(self.judge, plan.evaluator_env_num, plan.context, plan.debug))
        return loop, EpisodeEvaluator(core, EpisodeRunner(core, group, self.judge.episode_cap))
