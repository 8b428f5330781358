"""DI-engine's paths to the presets: a module for each algorithm, with its cfgs and envs by id."""

from ding_like.config import continuous, policy_gradient, q_learning
from ding_like.config.example.publish import publish
from ding_like.config.presets import continuous as continuous_presets
from ding_like.config.presets import policy_gradient as gradient_presets
from ding_like.config.presets import q_learning as q_presets

A2C = publish("A2C", policy_gradient.A2CPolicyConfig, gradient_presets.A2C)
C51 = publish("C51", q_learning.C51PolicyConfig, q_presets.C51)
DDPG = publish("DDPG", continuous.DDPGPolicyConfig, continuous_presets.DDPG)
DQN = publish("DQN", q_learning.DQNPolicyConfig, q_presets.DQN)
PG = publish("PG", policy_gradient.PGPolicyConfig, gradient_presets.PG)
PPOF = publish("PPOF", policy_gradient.PPOFPolicyConfig, gradient_presets.PPOF)
PPOOffPolicy = publish("PPOOffPolicy", policy_gradient.PPOOffPolicyConfig, gradient_presets.PPO_OFF_POLICY)
SAC = publish("SAC", continuous.SACPolicyConfig, continuous_presets.SAC)
SQL = publish("SQL", q_learning.SQLPolicyConfig, q_presets.SQL)
TD3 = publish("TD3", continuous.TD3PolicyConfig, continuous_presets.TD3)

__all__ = ["A2C", "C51", "DDPG", "DQN", "PG", "PPOF", "SAC", "SQL", "TD3", "PPOOffPolicy"]
