"""DI-engine's path to the presets of DDPG."""

from ding_like.config.continuous import DDPGConfig
from ding_like.config.example.publish import publish
from ding_like.config.presets.continuous import DDPG

supported_env_cfg, supported_env = publish(__name__, DDPGConfig, DDPG)
