"""DI-engine's path to the presets of DQN."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.q_learning import DQN
from ding_like.config.q_learning import DQNConfig

supported_env_cfg, supported_env = publish(__name__, DQNConfig, DQN)
