"""DI-engine's paths to the presets: a module for each algorithm, with its cfgs and envs by id."""

from ding_like.config.example import A2C, C51, DDPG, DQN, PG, PPOF, SAC, SQL, TD3, PPOOffPolicy

__all__ = ["A2C", "C51", "DDPG", "DQN", "PG", "PPOF", "SAC", "SQL", "TD3", "PPOOffPolicy"]
