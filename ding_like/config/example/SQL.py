"""DI-engine's path to the presets of SQL."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.q_learning import SQL
from ding_like.config.q_learning import SQLConfig

supported_env_cfg, supported_env = publish(__name__, SQLConfig, SQL)
