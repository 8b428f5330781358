"""The TD3 agent."""

from ding_like.agent.base import Agent
from ding_like.config.continuous import TD3Config
from ding_like.config.example.TD3 import supported_env_cfg
from ding_like.policy import TD3Policy


class TD3Agent(Agent):
    """Twin delayed DDPG, for bounded continuous actions. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = TD3Config
    _policy_class = TD3Policy
