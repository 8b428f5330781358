"""The six agents that learn from a dataset. See ``OfflineAgent`` for their arguments."""

from ding_like.agent.registry import register
from ding_like.config.presets.offline import BC, CQL, IQL, MOPO, REBRAC, TD3BC
from ding_like.offline.agent import OfflineAgent
from ding_like.offline.policies.bc import BCPolicy
from ding_like.offline.policies.cql import CQLPolicy, DiscreteCQLPolicy
from ding_like.offline.policies.iql import DiscreteIQLPolicy, IQLPolicy
from ding_like.offline.policies.mopo import MOPOPolicy
from ding_like.offline.policies.rebrac import DiscreteReBRACPolicy, ReBRACPolicy
from ding_like.offline.policies.td3_bc import TD3BCPolicy


@register
class BCAgent(OfflineAgent):
    """Behaviour cloning, for discrete or continuous actions."""

    algorithm = "BC"
    policy_class = BCPolicy
    presets = BC


@register
class CQLAgent(OfflineAgent):
    """Conservative Q-learning, for discrete or bounded continuous actions."""

    algorithm = "CQL"
    policy_class = CQLPolicy
    discrete_policy_class = DiscreteCQLPolicy
    presets = CQL


@register
class IQLAgent(OfflineAgent):
    """Implicit Q-learning, for discrete or bounded continuous actions."""

    algorithm = "IQL"
    policy_class = IQLPolicy
    discrete_policy_class = DiscreteIQLPolicy
    presets = IQL


@register
class MOPOAgent(OfflineAgent):
    """SAC inside a learned model of the env, for vector observations and bounded continuous actions."""

    algorithm = "MOPO"
    policy_class = MOPOPolicy
    presets = MOPO


@register
class ReBRACAgent(OfflineAgent):
    """An actor-critic that pays for leaving the data's actions, for discrete or bounded continuous actions."""

    algorithm = "ReBRAC"
    policy_class = ReBRACPolicy
    discrete_policy_class = DiscreteReBRACPolicy
    presets = REBRAC


@register
class TD3BCAgent(OfflineAgent):
    """TD3 that stays near the data's actions, for bounded continuous actions."""

    algorithm = "TD3BC"
    policy_class = TD3BCPolicy
    presets = TD3BC
