"""A2C's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.example.shared import (
    ACTOR_CRITIC,
    ACTOR_CRITIC_IMAGES,
    PENDULUM,
)
from ding_like.config.presets import Presets

PRESETS = Presets(
    general={
        **ACTOR_CRITIC,
        "policy.collect.n_sample": 256,
        "policy.learn.batch_size": 256,
        "policy.learn.learning_rate": 2e-3,
        "policy.learn.entropy_weight": 0.003,
        "policy.eval.evaluator.eval_freq": 100,
    },
    images=ACTOR_CRITIC_IMAGES,
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": {},
        "Pendulum-v1": PENDULUM,
        "LunarLanderContinuous-v3": {},
        "BipedalWalker-v3": {},
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
