"""DI-engine's path to the presets of PPOF."""

from ding_like.config.example.publish import publish
from ding_like.config.policy_gradient import PPOFConfig
from ding_like.config.presets.policy_gradient import PPOF

supported_env_cfg, supported_env = publish(__name__, PPOFConfig, PPOF)
