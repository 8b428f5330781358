"""DI-engine's path to ``PPOOffPolicyAgent``."""

from ding_like.bonus.agents import PPOOffPolicyAgent

__all__ = ["PPOOffPolicyAgent"]
