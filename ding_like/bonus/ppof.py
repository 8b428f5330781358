"""The PPOF agent."""

from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

from easydict import EasyDict

from ding_like.agent.base import Agent
from ding_like.agent.results import TrainingReturn
from ding_like.config.example.PPOF import supported_env_cfg
from ding_like.config.policy_gradient import PPOF_FLAT_KEYS, PPOFConfig
from ding_like.policy import PPOFPolicy
from ding_like.training.runner import Callback
from ding_like.utils.arguments import Default
from ding_like.utils.errors import UsageError


class _FlatOrNested(EasyDict):
    """Lets scripts read ``agent.cfg.n_sample`` and the like, as they can in DI-engine."""

    def __getattr__(self, name: str) -> Any:
        try:
            return reduce(getitem, PPOF_FLAT_KEYS[name].split("."), self)
        except KeyError:
            raise AttributeError(name) from None


class PPOF(Agent):
    """PPO, for any kind of action. Its cfg may be flat. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = PPOFConfig
    _policy_class = PPOFPolicy
    _view = _FlatOrNested

    def train(  # type: ignore[override]
        self,
        step: int = 10_000_000,
        collector_env_num: int = Default(4),
        evaluator_env_num: int = Default(4),
        n_iter_log_show: int = 500,
        n_iter_save_ckpt: int = 1000,
        context: str | None = None,
        reward_model: str | None = None,
        debug: bool = False,
        wandb_sweep: bool = False,
        *,
        max_seconds: float | None = None,
        patience: int | None = None,
        callbacks: Sequence[Callback] | None = None,
        save_seconds: float = 60,
        tensorboard: bool = False,
    ) -> TrainingReturn:
        """``Agent.train``, with this agent's order of arguments in DI-engine.

        ``reward_model='rnd'`` adds a reward for novelty, for tasks whose own rewards are sparse.
        """
        if reward_model not in (None, "rnd"):
            raise UsageError(f"reward_model must be None or 'rnd', not {reward_model!r}.")
        self._curious = reward_model == "rnd"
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
