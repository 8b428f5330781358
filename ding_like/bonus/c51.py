"""The C51 agent."""

from ding_like.agent.base import Agent
from ding_like.config.example.C51 import supported_env_cfg
from ding_like.config.q_learning import C51Config
from ding_like.policy import C51Policy


class C51Agent(Agent):
    """Distributional Q-learning, for discrete actions. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = C51Config
    _policy_class = C51Policy
