"""The PPOOffPolicy agent."""

from ding_like.agent.base import Agent
from ding_like.config.example.PPOOffPolicy import supported_env_cfg
from ding_like.config.policy_gradient import PPOOffConfig
from ding_like.policy import PPOOffPolicy


class PPOOffPolicyAgent(Agent):
    """PPO on a buffer of recent steps, for discrete and continuous actions. See ``Agent`` for the arguments."""

    supported_env_list = list(supported_env_cfg)
    _schema = PPOOffConfig
    _policy_class = PPOOffPolicy
