"""DI-engine's path to the presets of SAC."""

from ding_like.config.continuous import SACConfig
from ding_like.config.example.publish import publish
from ding_like.config.presets.continuous import SAC

supported_env_cfg, supported_env = publish(__name__, SACConfig, SAC)
