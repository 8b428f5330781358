"""PPOF's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.example.shared import (
    ACTOR_CRITIC,
    ACTOR_CRITIC_ATARI,
    ACTOR_CRITIC_IMAGES,
    ATARI,
    MUJOCO,
    PENDULUM,
)
from ding_like.config.presets import Presets

PRESETS = Presets(
    general={
        **ACTOR_CRITIC,
        "policy.collect.n_sample": 2048,
        "policy.learn.batch_size": 256,
        "policy.learn.epoch_per_collect": 8,
        "policy.learn.learning_rate": 1e-3,
        "policy.learn.entropy_weight": 0.005,
        "policy.learn.recompute_adv": False,
        "policy.learn.value_clip": False,
        "policy.eval.evaluator.eval_freq": 512,
    },
    images=ACTOR_CRITIC_IMAGES,
    envs={
        "CartPole-v1": {},
        "Acrobot-v1": {},
        "LunarLander-v3": {
            "env.norm_obs.use_norm": False,
            "policy.collect.discount_factor": 0.995,
            "policy.collect.gae_lambda": 0.97,
            "policy.collect.n_sample": 1024,
            "policy.learn.learning_rate": 2e-3,
        },
        "Pendulum-v1": {**PENDULUM, "policy.collect.discount_factor": 0.95, "policy.collect.gae_lambda": 0.9},
        "LunarLanderContinuous-v3": {},
        "BipedalWalker-v3": {},
        **dict.fromkeys(MUJOCO, {}),
        **dict.fromkeys(ATARI, ACTOR_CRITIC_ATARI),
        **{f"{game}NoFrameskip-v4": ACTOR_CRITIC_ATARI for game in ("Bowling", "Breakout", "Gopher", "Kangaroo")},
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
