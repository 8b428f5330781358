"""The SQL agent."""

from ding_like.agent.base import Agent
from ding_like.config.example.SQL import supported_env_cfg
from ding_like.config.q_learning import SQLConfig
from ding_like.policy import SQLPolicy


class SQLAgent(Agent):
    """Soft Q-learning, for discrete actions. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = SQLConfig
    _policy_class = SQLPolicy
