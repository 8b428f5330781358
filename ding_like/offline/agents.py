"""The five agents that learn from a dataset. See ``OfflineAgent`` for their arguments."""

from ding_like.config.offline import BCConfig, CQLConfig, IQLConfig, MOPOConfig, TD3BCConfig
from ding_like.config.presets.offline import OFFLINE_PRESETS
from ding_like.offline.agent import OfflineAgent
from ding_like.offline.policies.bc import BCPolicy
from ding_like.offline.policies.cql import CQLPolicy
from ding_like.offline.policies.iql import IQLPolicy
from ding_like.offline.policies.mopo import MOPOPolicy
from ding_like.offline.policies.td3_bc import TD3BCPolicy


class BCAgent(OfflineAgent):
    """Behaviour cloning, for discrete or continuous actions."""

    supported_env_list = list(OFFLINE_PRESETS["BC"].envs)
    _schema = BCConfig
    _policy_class = BCPolicy


class CQLAgent(OfflineAgent):
    """Conservative Q-learning, for discrete or bounded continuous actions."""

    supported_env_list = list(OFFLINE_PRESETS["CQL"].envs)
    _schema = CQLConfig
    _policy_class = CQLPolicy


class IQLAgent(OfflineAgent):
    """Implicit Q-learning, for discrete or bounded continuous actions."""

    supported_env_list = list(OFFLINE_PRESETS["IQL"].envs)
    _schema = IQLConfig
    _policy_class = IQLPolicy


class MOPOAgent(OfflineAgent):
    """SAC inside a learned model of the env, for vector observations and bounded continuous actions."""

    supported_env_list = list(OFFLINE_PRESETS["MOPO"].envs)
    _schema = MOPOConfig
    _policy_class = MOPOPolicy


class TD3BCAgent(OfflineAgent):
    """TD3 that stays near the data's actions, for bounded continuous actions."""

    supported_env_list = list(OFFLINE_PRESETS["TD3BC"].envs)
    _schema = TD3BCConfig
    _policy_class = TD3BCPolicy


OFFLINE_AGENTS = {agent._schema.algorithm: agent for agent in (BCAgent, CQLAgent, IQLAgent, MOPOAgent, TD3BCAgent)}
