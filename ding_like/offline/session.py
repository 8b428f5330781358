"""Sets up a ``train`` call that learns from a dataset."""

from contextlib import ExitStack
from dataclasses import dataclass

from ding_like.collect.backends import EnvBackend, Envs
from ding_like.collect.evaluator import Evaluator
from ding_like.offline.evaluator import FQEEvaluator, ImitationEvaluator
from ding_like.offline.loops import ModelBasedLoop, OfflineLoop
from ding_like.offline.policies.mopo import StepRules
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.callbacks import ENV_HOOKS, CallbackList
from ding_like.training.loops import PolicyLoop
from ding_like.training.memory import check_dataset_memory
from ding_like.training.session import Session
from ding_like.training.signals import Interrupts
from ding_like.utils.log import log


@dataclass
class OfflineSession(Session):
    """A ``train`` call that learns from a dataset. Without an env, fitted-Q evaluation scores the policy."""

    axis = "train_iter"

    data: BoundDataset
    step_rules: StepRules | None

    def open_loop(
        self, _stack: ExitStack, backend: EnvBackend, callbacks: CallbackList, _interrupts: Interrupts
    ) -> tuple[PolicyLoop, Envs | None]:
        state = self.state
        check_dataset_memory(state, len(self.data.dataset))
        if idle := [hook for hook in ENV_HOOKS if callbacks.has(hook)]:
            log.warning(f"An offline agent collects no rollouts, so a callback's {idle[0]} is never called.")
        self.data.fit_normalisers(state)
        if state.policy.loop == "model_rollouts":
            loop: OfflineLoop = ModelBasedLoop(state, callbacks, self.data, self.step_rules)
        else:
            loop = OfflineLoop(state, callbacks, self.data)
        return loop, self.open_eval_envs(backend, self.args.context)

    def evaluator_without_envs(self) -> Evaluator:
        if not self.data.dataset.has_rewards:
            log.info("There is no env and no reward, so the score is minus the misfit of the logged actions.")
            return ImitationEvaluator(self.state, self.data.dataset)
        log.info("There is no env, so fitted-Q evaluation chooses the best. Its scores are discounted estimates.")
        return FQEEvaluator(self.state, self.data.dataset)
