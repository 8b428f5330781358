"""DI-engine's path to ``A2CAgent``."""

from ding_like.bonus.agents import A2CAgent

__all__ = ["A2CAgent"]
