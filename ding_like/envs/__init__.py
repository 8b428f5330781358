"""Making envs, translating their spaces, and stepping many at once."""

from ding_like.envs.base_env import BaseEnv, BaseEnvTimestep
from ding_like.envs.ding_wrapper import DingEnvWrapper

__all__ = ["BaseEnv", "BaseEnvTimestep", "DingEnvWrapper"]
