"""SQL's presets."""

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
    general={**Q_LEARNING, "policy.learn.alpha": 0.01},
    images=Q_LEARNING_IMAGES,
    small_images=SMALL_IMAGES,
    atari=Q_LEARNING_ATARI,
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": {**Q_LEARNING_LANDER, "policy.learn.alpha": 0.003},
        **dict.fromkeys(ATARI, {}),
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
