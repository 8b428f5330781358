"""SAC's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.example.shared import MUJOCO, PENDULUM, Q_ACTOR_CRITIC, Q_ACTOR_CRITIC_IMAGES
from ding_like.config.presets import Presets

PRESETS = Presets(
    general={
        **Q_ACTOR_CRITIC,
        "policy.learn.learning_rate_q": 2e-3,
        "policy.learn.learning_rate_policy": 2e-3,
        "policy.learn.learning_rate_alpha": 2e-3,
        "policy.learn.alpha": 0.02,
    },
    images=Q_ACTOR_CRITIC_IMAGES,
    envs={
        "Pendulum-v1": PENDULUM,
        "LunarLanderContinuous-v3": {},
        "BipedalWalker-v3": {},
        **dict.fromkeys(MUJOCO, {}),
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
