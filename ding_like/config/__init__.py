"""Typed configs in DI-engine's key layout, their merge, and the presets."""

from ding_like.config.tree import ConfigError

__all__ = ["ConfigError"]
