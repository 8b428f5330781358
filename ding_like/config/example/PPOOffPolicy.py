"""DI-engine's path to the presets of PPOOffPolicy."""

from ding_like.config.example.publish import publish
from ding_like.config.policy_gradient import PPOOffConfig
from ding_like.config.presets.policy_gradient import PPO_OFF_POLICY

supported_env_cfg, supported_env = publish(__name__, PPOOffConfig, PPO_OFF_POLICY)
