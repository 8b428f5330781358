"""The PG agent."""

from ding_like.agent.base import Agent
from ding_like.config.example.PG import supported_env_cfg
from ding_like.config.policy_gradient import PGConfig
from ding_like.policy import PGPolicy


class PGAgent(Agent):
    """REINFORCE, for discrete and continuous actions. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = PGConfig
    _policy_class = PGPolicy
