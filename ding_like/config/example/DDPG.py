"""DDPG's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.base import Presets
from ding_like.config.presets.shared import (
    DRIFTING_NOISE,
    PENDULUM,
    Q_ACTOR_CRITIC,
    Q_ACTOR_CRITIC_IMAGES,
    Q_ACTOR_CRITIC_LANDER,
    Q_ACTOR_CRITIC_MUJOCO,
    Q_ACTOR_CRITIC_WALKER,
)

PRESETS = Presets(
    general={**Q_ACTOR_CRITIC, "policy.collect.noise_sigma": 0.2},
    continuous=DRIFTING_NOISE,
    images=Q_ACTOR_CRITIC_IMAGES,
    envs={
        # A quicker actor with less noise gets stuck at a return near -400 on one seed in six.
        "Pendulum-v1": {
            **PENDULUM,
            "policy.collect.noise_sigma": 0.4,
            "policy.learn.learning_rate_actor": 3e-4,
            "policy.learn.discount_factor": 0.98,
        },
        "LunarLanderContinuous-v3": {
            **Q_ACTOR_CRITIC_LANDER,
            "policy.collect.noise_sigma": 0.4,
        },
        "BipedalWalker-v3": Q_ACTOR_CRITIC_WALKER,
        **Q_ACTOR_CRITIC_MUJOCO,
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
