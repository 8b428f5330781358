"""DI-engine's path to ``C51Agent``."""

from ding_like.bonus.agents import C51Agent

__all__ = ["C51Agent"]
