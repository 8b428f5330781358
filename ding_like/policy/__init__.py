"""One file per algorithm. A policy acts, owns its optimisers and targets, and does no I/O."""

from ding_like.policy.a2c import A2CPolicy
from ding_like.policy.c51 import C51Policy
from ding_like.policy.dqn import DQNPolicy
from ding_like.policy.pg import PGPolicy
from ding_like.policy.ppo import PPOFPolicy, PPOOffPolicy
from ding_like.policy.sac import SACPolicy
from ding_like.policy.sql import SQLPolicy
from ding_like.policy.td3 import DDPGPolicy, TD3Policy

__all__ = [
    "A2CPolicy",
    "C51Policy",
    "DDPGPolicy",
    "DQNPolicy",
    "PGPolicy",
    "PPOFPolicy",
    "PPOOffPolicy",
    "SACPolicy",
    "SQLPolicy",
    "TD3Policy",
]
