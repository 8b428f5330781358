"""The DQN agent."""

from ding_like.agent.base import Agent
from ding_like.config.example.DQN import supported_env_cfg
from ding_like.config.q_learning import DQNConfig
from ding_like.policy import DQNPolicy


class DQNAgent(Agent):
    """Double, dueling, n-step DQN, for discrete actions. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = DQNConfig
    _policy_class = DQNPolicy
