"""Environments: making and copying them, their spaces and wrappers, vectorised stepping, and video."""

from ding_like.envs.base_env import BaseEnv, BaseEnvTimestep
from ding_like.envs.ding_wrapper import DingEnvWrapper

__all__ = ["BaseEnv", "BaseEnvTimestep", "DingEnvWrapper"]
