"""Reward clipping and ``ignore_done``: how the cfg changes a rollout before a policy learns from it."""

from dataclasses import replace

import numpy as np

from ding_like.config.common import Config
from ding_like.data.batch import Rollout
from ding_like.envs.ding_wrapper import REWARD_FLOOR


def for_learning(rollout: Rollout, config: Config) -> Rollout:
    """Clip rewards, and turn true ends into truncations, as the cfg asks. Reported returns never pass through here."""
    if config.env.rew_clip:
        rollout = replace(rollout, reward=np.maximum(rollout.reward, REWARD_FLOOR))
    if config.env.env_wrapper == "atari_default":
        rollout = replace(rollout, reward=np.sign(rollout.reward))
    if config.policy.learn.ignore_done:
        ended = rollout.terminated | rollout.truncated
        rollout = replace(rollout, terminated=np.zeros_like(ended), truncated=ended)
    return rollout
