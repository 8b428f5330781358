"""The DDPG agent."""

from collections.abc import Sequence
from typing import Any

from ding_like.agent.base import Agent
from ding_like.agent.results import TrainingReturn
from ding_like.config.continuous import DDPGConfig
from ding_like.config.example.DDPG import supported_env_cfg
from ding_like.policy import DDPGPolicy
from ding_like.training.runner import Callback


class DDPGAgent(Agent):
    """Deep deterministic policy gradient, for bounded continuous actions. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = DDPGConfig
    _policy_class = DDPGPolicy

    def train(  # type: ignore[override]
        self,
        step: int = 10_000_000,
        collector_env_num: int | None = None,
        evaluator_env_num: int | None = None,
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
        demonstrations: Any = None,
        demo_share: float | None = None,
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
            demonstrations=demonstrations,
            demo_share=demo_share,
        )
