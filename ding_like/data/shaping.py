"""Reward clipping and ``ignore_done``: how the cfg changes a rollout before a policy learns from it."""

from dataclasses import replace

from ding_like.config.common import Config
from ding_like.data.batch import Rollout
from ding_like.envs.ding_wrapper import REWARD_FLOOR
from ding_like.utils.arrays import namespace


def for_learning(rollout: Rollout, config: Config) -> Rollout:
    """Clip rewards, and turn true ends into truncations, as the cfg asks. Reported returns never pass through here."""
    if config.env.rew_clip:
        rollout = replace(rollout, reward=rollout.reward.clip(min=REWARD_FLOOR))
    if config.env.env_wrapper == "atari_default":
        rollout = replace(rollout, reward=namespace(rollout.reward).sign(rollout.reward))
    if config.policy.learn.ignore_done:
        ended = rollout.terminated | rollout.truncated
        rollout = replace(rollout, terminated=ended & False, truncated=ended)
    return rollout
