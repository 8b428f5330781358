"""DI-engine's path to the presets of A2C."""

from ding_like.config.example.publish import publish
from ding_like.config.policy_gradient import A2CConfig
from ding_like.config.presets.policy_gradient import A2C

supported_env_cfg, supported_env = publish(__name__, A2CConfig, A2C)
