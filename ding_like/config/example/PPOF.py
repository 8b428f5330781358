"""PPOF's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.base import Presets
from ding_like.config.presets.shared import (
    ACTOR_CRITIC,
    ACTOR_CRITIC_IMAGES,
    ATARI,
    MUJOCO,
    PPO_ATARI,
    PPO_LANDER,
    PPO_PENDULUM,
    QUIET_LANDER,
    SMALL_IMAGES,
)

_DENSE_REWARDS = {
    "policy.learn.adv_norm": True,
    "policy.learn.entropy_weight": 0.005,
    "policy.learn.learning_rate_critic": None,
}

_LEGS = {
    **_DENSE_REWARDS,
    "policy.learn.epoch_per_collect": 10,
    "policy.learn.learning_rate": 5e-4,
    "policy.learn.learning_rate_critic": 2e-3,
    "policy.learn.lr_scheduler": (1000, 0.2),
    "policy.learn.entropy_weight": 0.0,
    "policy.eval.evaluator.eval_freq": 2000,
}

PRESETS = Presets(
    general={
        **ACTOR_CRITIC,
        "policy.collect.n_sample": 2048,
        "policy.learn.batch_size": 256,
        "policy.learn.epoch_per_collect": 8,
        "policy.learn.learning_rate": 1e-3,
        "policy.learn.learning_rate_critic": 3e-3,
        # Before the first reward, standardised advantages are loud noise, and would end exploration.
        "policy.learn.adv_norm": False,
        "policy.learn.entropy_weight": 0.01,
        "policy.learn.recompute_adv": False,
        "policy.learn.value_clip": False,
        "policy.eval.evaluator.eval_freq": 512,
    },
    continuous={"policy.learn.entropy_weight": 0.002},
    images={
        **ACTOR_CRITIC_IMAGES,
        **_DENSE_REWARDS,
        "policy.collect.n_sample": 1024,
        "policy.learn.epoch_per_collect": 4,
        "policy.eval.evaluator.eval_freq": 128,
    },
    small_images=SMALL_IMAGES,
    atari=PPO_ATARI,
    envs={
        "CartPole-v1": {},
        "Acrobot-v1": {},
        "LunarLander-v3": {**_DENSE_REWARDS, **PPO_LANDER},
        "Pendulum-v1": {**_DENSE_REWARDS, **PPO_PENDULUM},
        "LunarLanderContinuous-v3": {
            **_DENSE_REWARDS,
            **PPO_LANDER,
            **QUIET_LANDER,
            "policy.model.fixed_sigma_value": 0.35,
            "policy.collect.discount_factor": 0.997,
            "policy.learn.learning_rate": 1e-3,
            "policy.learn.learning_rate_critic": 2e-3,
        },
        "BipedalWalker-v3": {**_LEGS, "env.rew_clip": True},
        **{env_id: {**_LEGS, "env.stop_value": goal} for env_id, goal in MUJOCO.items()},
        **dict.fromkeys(ATARI, {}),
        **{f"{game}NoFrameskip-v4": {} for game in ("Bowling", "Breakout", "Gopher", "Kangaroo")},
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
