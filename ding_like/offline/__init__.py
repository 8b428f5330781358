"""Learning from datasets: five agents, and a Trainer with D2C's API."""

from ding_like.data import Dataset, load_dataset
from ding_like.offline.agents import BCAgent, CQLAgent, IQLAgent, MOPOAgent, TD3BCAgent
from ding_like.offline.d2c.base_agent import BaseAgent
from ding_like.offline.d2c.base_trainer import BaseTrainer
from ding_like.offline.d2c.buffer import ReplayBuffer
from ding_like.offline.d2c.evaluators import MBOPE, BaseEval, BMEval, FQEval
from ding_like.offline.d2c.lea_env import LeaEnv
from ding_like.offline.d2c.settings import load_config
from ding_like.offline.d2c.trainer import Trainer

__all__ = [
    "MBOPE",
    "BCAgent",
    "BMEval",
    "BaseAgent",
    "BaseEval",
    "BaseTrainer",
    "CQLAgent",
    "Dataset",
    "FQEval",
    "IQLAgent",
    "LeaEnv",
    "MOPOAgent",
    "ReplayBuffer",
    "TD3BCAgent",
    "Trainer",
    "load_config",
    "load_dataset",
]
