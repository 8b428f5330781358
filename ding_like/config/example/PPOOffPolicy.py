"""PPOOffPolicy's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.base import Presets
from ding_like.config.presets.shared import (
    ACTOR_CRITIC,
    ACTOR_CRITIC_IMAGES,
    ATARI,
    PPO_ATARI,
    PPO_LANDER,
    PPO_PENDULUM,
    QUIET_LANDER,
    SMALL_IMAGES,
)

PRESETS = Presets(
    general={
        **ACTOR_CRITIC,
        "policy.collect.n_sample": 1024,
        "policy.learn.batch_size": 256,
        "policy.learn.update_per_collect": 32,
        "policy.other.replay_buffer.replay_buffer_size": 2048,
        "policy.learn.learning_rate": 1e-3,
        "policy.learn.entropy_weight": 0.005,
        "policy.learn.value_clip": False,
        "policy.eval.evaluator.eval_freq": 512,
    },
    images=ACTOR_CRITIC_IMAGES,
    small_images=SMALL_IMAGES,
    atari=PPO_ATARI,
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": PPO_LANDER,
        "Pendulum-v1": PPO_PENDULUM,
        "LunarLanderContinuous-v3": {**PPO_LANDER, **QUIET_LANDER},
        "BipedalWalker-v3": {},
        **dict.fromkeys(ATARI, {}),
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
