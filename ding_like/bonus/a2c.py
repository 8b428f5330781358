"""The A2C agent."""

from collections.abc import Sequence

from ding_like.agent.base import Agent
from ding_like.agent.results import TrainingReturn
from ding_like.config.example.A2C import supported_env_cfg
from ding_like.config.policy_gradient import A2CConfig
from ding_like.policy import A2CPolicy
from ding_like.training.runner import Callback
from ding_like.utils.arguments import Default


class A2CAgent(Agent):
    """Advantage actor-critic, for any kind of action. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = A2CConfig
    _policy_class = A2CPolicy

    def train(  # type: ignore[override]
        self,
        step: int = 10_000_000,
        collector_env_num: int = Default(4),
        evaluator_env_num: int = Default(4),
        n_iter_log_show: int = 500,
        n_iter_save_ckpt: int = 1000,
        context: str | None = None,
        debug: bool = False,
        wandb_sweep: bool = False,
        *,
        max_seconds: float | None = None,
        patience: int | None = None,
        callbacks: Sequence[Callback] | None = None,
        save_seconds: float = 60,
        tensorboard: bool = False,
    ) -> TrainingReturn:
        """``Agent.train``, with this agent's order of arguments in DI-engine."""
        shared = (step, collector_env_num, evaluator_env_num, n_iter_save_ckpt, context, debug, wandb_sweep)
        return super().train(
            *shared,
            n_iter_log_show=n_iter_log_show,
            max_seconds=max_seconds,
            patience=patience,
            callbacks=callbacks,
            save_seconds=save_seconds,
            tensorboard=tensorboard,
        )
