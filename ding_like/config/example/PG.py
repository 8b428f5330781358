"""DI-engine's path to the presets of PG."""

from ding_like.config.example.publish import publish
from ding_like.config.policy_gradient import PGConfig
from ding_like.config.presets.policy_gradient import PG

supported_env_cfg, supported_env = publish(__name__, PGConfig, PG)
