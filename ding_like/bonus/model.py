"""Where DI-engine keeps ``PPOFModel``."""

from ding_like.model import PPOFModel

__all__ = ["PPOFModel"]
