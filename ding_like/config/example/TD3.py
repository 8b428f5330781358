"""DI-engine's path to the presets of TD3."""

from ding_like.config.continuous import TD3Config
from ding_like.config.example.publish import publish
from ding_like.config.presets.continuous import TD3

supported_env_cfg, supported_env = publish(__name__, TD3Config, TD3)
