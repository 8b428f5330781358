"""DI-engine's path to the presets of C51."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.q_learning import C51
from ding_like.config.q_learning import C51Config

supported_env_cfg, supported_env = publish(__name__, C51Config, C51)
