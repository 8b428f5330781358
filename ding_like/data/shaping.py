"""Reward clipping and ``ignore_done``: how the cfg changes a rollout before a policy learns from it."""

from dataclasses import replace

from ding_like.config.common import Config
from ding_like.data.batch import Rollout
from ding_like.envs.ding_wrapper import REWARD_FLOOR
from ding_like.utils.arrays import Array, namespace


def shaped_reward(reward: Array, config: Config) -> Array:
    if config.env.rew_clip:
        reward = reward.clip(min=REWARD_FLOOR)
    return namespace(reward).sign(reward) if config.env.env_wrapper == "atari_default" else reward


def for_learning(rollout: Rollout, config: Config) -> Rollout:
    """Clip rewards, and turn true ends into truncations, as the cfg asks. Reported returns never pass through here."""
    rollout = replace(rollout, reward=shaped_reward(rollout.reward, config))
    if config.policy.learn.ignore_done:
        ended = rollout.terminated | rollout.truncated
        rollout = replace(rollout, terminated=ended & False, truncated=ended)
    return rollout
