"""The base of a trainer of your own."""

from abc import ABC, abstractmethod
from typing import Any

from ding_like.offline.d2c.lea_env import LeaEnv
from ding_like.offline.d2c.settings import read_config
from ding_like.utils.files import user_path
from ding_like.utils.seeding import seed_process


class BaseTrainer(ABC):
    """Args:
    agent: One of our five, or a ``BaseAgent``.
    env: The learned env, which the stage ``d`` trains.
    train_data: A ``ReplayBuffer``, or whatever ``load_dataset`` takes.
    config: What ``load_config`` gives, or what it takes.
    """

    def __init__(self, agent: Any, env: LeaEnv | None, train_data: Any, config: Any) -> None:
        self._agent, self._env, self._train_data, self._config = agent, env, train_data, config
        self._cfg, self._app_cfg = read_config(config)
        user_path(self._cfg.train.model_dir).mkdir(parents=True, exist_ok=True)
        seed_process(self._cfg.train.seed)

    @abstractmethod
    def train(self) -> None:
        """Train the models that are needed."""

    def _train_behavior(self) -> None:
        raise NotImplementedError

    def _train_dynamics(self) -> None:
        raise NotImplementedError

    def _train_q(self) -> None:
        raise NotImplementedError

    def _train_vae_s(self) -> None:
        raise NotImplementedError

    def _train_agent(self) -> None:
        raise NotImplementedError
