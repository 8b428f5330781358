"""The SAC agent."""

from ding_like.agent.base import Agent
from ding_like.config.continuous import SACConfig
from ding_like.config.example.SAC import supported_env_cfg
from ding_like.policy import SACPolicy


class SACAgent(Agent):
    """Soft actor-critic, for bounded continuous actions or a discrete one. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = SACConfig
    _policy_class = SACPolicy
