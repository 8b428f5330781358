"""C51's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.base import Presets
from ding_like.config.presets.shared import (
    ATARI,
    Q_LEARNING,
    Q_LEARNING_ATARI,
    Q_LEARNING_IMAGES,
    Q_LEARNING_LANDER,
    SMALL_IMAGES,
)

PRESETS = Presets(
    general=Q_LEARNING,
    images=Q_LEARNING_IMAGES,
    small_images=SMALL_IMAGES,
    atari=Q_LEARNING_ATARI,
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": {
            **Q_LEARNING_LANDER,
            "env.norm_reward.use_norm": False,
            "env.reward_scale": 0.04,
            "policy.model.n_atom": 32,
            "policy.discount_factor": 0.997,
            "policy.nstep": 8,
            "policy.learn.batch_size": 128,
        },
        **dict.fromkeys(ATARI, {}),
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
