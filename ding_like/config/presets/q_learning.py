"""The presets of DQN, C51 and SQL."""

from ding_like.config.presets.base import Presets
from ding_like.config.presets.shared import (
    ATARI,
    CAUTIOUS_STOP,
    EVERY_AGENT,
    HINDSIGHT,
    RARE_EVALUATIONS,
    SAMPLE_EFFICIENT,
    SMALL_IMAGES,
)
from ding_like.config.tree import Tree

Q_LEARNING: Tree = {
    **EVERY_AGENT,
    "policy.model.encoder_hidden_size_list": [128, 128],
    "policy.model.head_layer_num": 0,
    "policy.model.layer_norm": True,
    "policy.discount_factor": 0.99,
    "policy.nstep": 3,
    "policy.random_collect_size": 1000,
    "policy.collect.n_sample": 64,
    "policy.learn.update_per_collect": 8,
    "policy.learn.batch_size": 128,
    "policy.learn.learning_rate": 1e-3,
    "policy.learn.target_update_freq": 50,
    "policy.other.eps": {"type": "linear", "start": 1.0, "end": 0.05, "decay": 20_000},
    "policy.other.replay_buffer.replay_buffer_size": 200_000,
    "policy.eval.evaluator.eval_freq": 1000,
}

# A lander comes to rest only after many steps in a row without a thrust, so the final epsilon must be small.
Q_LEARNING_LANDER: Tree = {
    **CAUTIOUS_STOP,
    "policy.discount_factor": 0.995,
    "policy.collect.n_sample": 128,
    "policy.learn.batch_size": 256,
    "policy.learn.lr_scheduler": (2000, 0.2),
    "policy.other.eps.end": 0.01,
    "policy.eval.evaluator.eval_freq": 500,
}

# The reward for landing then reaches the hovering states sooner.
_LONG_LANDER_RETURNS: Tree = {"policy.discount_factor": 0.997, "policy.nstep": 8, "policy.learn.batch_size": 128}

Q_LEARNING_IMAGES: Tree = {
    "env.collector_env_num": 8,
    "env.evaluator_env_num": 4,
    "policy.model.encoder_hidden_size_list": [32, 64, 64, 256],
    "policy.model.head_layer_num": 1,
    "policy.learn.batch_size": 32,
    "policy.learn.learning_rate": 2.5e-4,
    "policy.learn.target_update_freq": 100,
    "policy.other.replay_buffer.replay_buffer_size": 50_000,
    "policy.eval.evaluator.eval_freq": 500,
}

Q_LEARNING_ATARI: Tree = {
    **RARE_EVALUATIONS,
    "policy.learn.target_update_freq": 500,
    "policy.random_collect_size": 20_000,
    "policy.learn.learning_rate": 1e-4,
    "policy.other.eps": {"end": 0.01, "decay": 250_000},
    "policy.other.replay_buffer.replay_buffer_size": 250_000,
}

# An action that is held for a while gets further than one that is drawn anew at each step.
LASTING_EXPLORATION: Tree = {"policy.collect.noise_hold": 100}

Q_LEARNING_SAMPLE_EFFICIENT: Tree = {
    **SAMPLE_EFFICIENT,
    "policy.collect.noise_hold": 30,
    "policy.learn.learning_rate": 5e-4,
    "policy.learn.target_update_freq": 100,
    "policy.other.eps": {"end": 0.02, "decay": 3000},
}


Q_LEARNING_FINE_TUNING: Tree = {
    "policy.fine_tuning.release_steps": 100_000,
    "policy.collect.n_sample": 32,
    "policy.collect.noise_hold": 1,
    "policy.learn.update_per_collect": 16,
    "policy.learn.learning_rate": 5e-4,
    "policy.learn.lr_scheduler": None,
    "policy.other.eps": {"start": 0.1, "end": 0.02},
}


DQN = Presets(
    general=Q_LEARNING,
    hindsight={**HINDSIGHT, "policy.discount_factor": 0.95},
    fine_tuning=Q_LEARNING_FINE_TUNING,
    images=Q_LEARNING_IMAGES,
    small_images=SMALL_IMAGES,
    atari=Q_LEARNING_ATARI,
    unknown=LASTING_EXPLORATION,
    sample_efficient=Q_LEARNING_SAMPLE_EFFICIENT,
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": Q_LEARNING_LANDER,
        **dict.fromkeys(ATARI, {}),
    },
)

C51 = Presets(
    general=Q_LEARNING,
    images=Q_LEARNING_IMAGES,
    small_images=SMALL_IMAGES,
    atari=Q_LEARNING_ATARI,
    unknown=LASTING_EXPLORATION,
    sample_efficient=Q_LEARNING_SAMPLE_EFFICIENT,
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": {
            **Q_LEARNING_LANDER,
            **_LONG_LANDER_RETURNS,
            "env.norm_reward.use_norm": False,
            "env.reward_scale": 0.04,
            "policy.model.n_atom": 32,
        },
        **dict.fromkeys(ATARI, {}),
    },
)

SQL = Presets(
    general={**Q_LEARNING, "policy.learn.alpha": 0.01},
    images=Q_LEARNING_IMAGES,
    small_images=SMALL_IMAGES,
    atari=Q_LEARNING_ATARI,
    unknown=LASTING_EXPLORATION,
    sample_efficient=Q_LEARNING_SAMPLE_EFFICIENT,
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": {**Q_LEARNING_LANDER, **_LONG_LANDER_RETURNS, "policy.learn.alpha": 0.003},
        **dict.fromkeys(ATARI, {}),
    },
)
