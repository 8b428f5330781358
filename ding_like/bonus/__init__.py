"""The ten agents."""

from ding_like.agent.results import EvalReturn, TrainingReturn
from ding_like.bonus.a2c import A2CAgent
from ding_like.bonus.c51 import C51Agent
from ding_like.bonus.catalog import (
    algo_supported,
    env_supported,
    is_supported,
    supported_algo,
    supported_algo_list,
    supported_env,
)
from ding_like.bonus.ddpg import DDPGAgent
from ding_like.bonus.dqn import DQNAgent
from ding_like.bonus.pg import PGAgent
from ding_like.bonus.ppo_offpolicy import PPOOffPolicyAgent
from ding_like.bonus.ppof import PPOF
from ding_like.bonus.sac import SACAgent
from ding_like.bonus.sql import SQLAgent
from ding_like.bonus.td3 import TD3Agent

__all__ = [
    "PPOF",
    "A2CAgent",
    "C51Agent",
    "DDPGAgent",
    "DQNAgent",
    "EvalReturn",
    "PGAgent",
    "PPOOffPolicyAgent",
    "SACAgent",
    "SQLAgent",
    "TD3Agent",
    "TrainingReturn",
    "algo_supported",
    "env_supported",
    "is_supported",
    "supported_algo",
    "supported_algo_list",
    "supported_env",
]
