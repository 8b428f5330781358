"""The presets: one module per algorithm, with ``supported_env_cfg`` and ``supported_env`` by env id."""

from ding_like.config.example import A2C, C51, DDPG, DQN, PG, PPOF, SAC, SQL, TD3, PPOOffPolicy

__all__ = ["A2C", "C51", "DDPG", "DQN", "PG", "PPOF", "SAC", "SQL", "TD3", "PPOOffPolicy"]
