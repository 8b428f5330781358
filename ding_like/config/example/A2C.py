"""A2C's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.base import Presets
from ding_like.config.presets.shared import ACTOR_CRITIC, ACTOR_CRITIC_IMAGES, BOUNDED_MEAN, QUIET_LANDER, SMALL_IMAGES

PRESETS = Presets(
    general={
        **ACTOR_CRITIC,
        "policy.collect.n_sample": 512,
        "policy.learn.batch_size": 128,
        "policy.learn.learning_rate": 1e-3,
        "policy.learn.entropy_weight": 0.003,
        "policy.eval.evaluator.eval_freq": 40,
    },
    bounded=BOUNDED_MEAN,
    images=ACTOR_CRITIC_IMAGES,
    small_images=SMALL_IMAGES,
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": {
            "policy.collect.discount_factor": 0.997,
            "policy.learn.learning_rate": 7e-4,
            "policy.learn.learning_rate_critic": 3e-3,
        },
        "Pendulum-v1": {
            "env.stop_value": -250,
            "policy.collect.discount_factor": 0.95,
            "policy.collect.gae_lambda": 0.9,
        },
        "LunarLanderContinuous-v3": {
            **QUIET_LANDER,
            "policy.collect.discount_factor": 0.995,
            "policy.learn.learning_rate": 3e-4,
            "policy.learn.learning_rate_critic": 2e-3,
        },
        "BipedalWalker-v3": {},
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
