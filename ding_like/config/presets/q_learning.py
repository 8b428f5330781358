"""The presets of DQN, C51 and SQL."""

from ding_like.config.presets.base import Presets, Rule, on_envs, when
from ding_like.config.presets.shared import (
    ATARI,
    EVERY_AGENT,
    HINDSIGHT,
    LIGHT_PATH,
    RARE_EVALUATIONS,
    SAMPLE_EFFICIENT,
    SHORT_EPISODES,
    SINGLE_STEPS_FOR_HINDSIGHT,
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

_LIGHT: Tree = {
    "env.collector_env_num": 16,
    "policy.model.head_layer_num": 0,
    "policy.learn.batch_size": 64,
    "policy.learn.update_per_collect": 8,
    "policy.learn.learning_rate": 5e-4,
    "policy.other.replay_buffer.replay_buffer_size": 200_000,
}

_LIGHT_ATARI: Tree = {
    "policy.model.conv_layer_num": 2,
    "policy.random_collect_size": 5000,
    "policy.collect.overlap": True,
    "policy.learn.update_per_collect": 4,  # which then take about as long as the emulator, on a core of its own
    "policy.learn.target_update_freq": 150,
    "policy.learn.lr_scheduler": (12_000, 0.5),
    # Random actions end lives early, so that the later parts of a game would never be seen.
    "policy.other.eps": {"type": "exp", "start": 1.0, "decay": 25_000},
    "policy.eval.evaluator.eval_freq": 2000,
    "policy.other.replay_buffer.replay_buffer_size": 500_000,
}

# Two paddles and a ball need less of a network, and a point is due to the last few moves.
_LIGHT_PONG: Tree = {
    "policy.model.conv_layer_num": 1,
    "policy.model.encoder_hidden_size_list": [16, 128],
    "policy.nstep": 5,
    "policy.learn.update_per_collect": 8,
    "policy.learn.lr_scheduler": (12_000, 0.3),
    "policy.other.eps": {"type": "linear", "decay": 40_000},
}

Q_LEARNING_SAMPLE_EFFICIENT: Tree = {
    **SAMPLE_EFFICIENT,
    "policy.collect.noise_hold": 30,
    "policy.learn.learning_rate": 5e-4,
    "policy.learn.target_update_freq": 100,
    "policy.other.eps": {"type": "linear", "start": 1.0, "end": 0.02, "decay": 3000},
}


# It explores little, so long returns are nearly those of its own policy.
Q_LEARNING_FINE_TUNING: Tree = {
    "policy.fine_tuning.release_steps": 100_000,
    "policy.fine_tuning.anchor_episodes": 8,
    "policy.nstep": 8,
    "policy.collect.noise_hold": 1,
    "policy.learn.gap_weight": 0.0,
    "policy.other.eps": {"start": 0.1, "end": 0.01},
}
_FINE_TUNING_UPDATES: Tree = {
    "policy.collect.n_sample": 128,
    "policy.learn.update_per_collect": 16,
    "policy.learn.learning_rate": 1e-3,
    "policy.learn.lr_scheduler": (4000, 0.2),
}

_SHARED_RULES = [
    when("images", then=Q_LEARNING_IMAGES),
    when("small images", then=SMALL_IMAGES),
    when("atari", then=Q_LEARNING_ATARI),
    *LIGHT_PATH,
    when("light path", then=_LIGHT),
    when("light path", "atari", then=_LIGHT_ATARI),
    # An action that is held for a while gets further than one that is drawn anew at each step.
    when("unknown", then={"policy.collect.noise_hold": 100}),
    SHORT_EPISODES,
    when("costly steps", then=Q_LEARNING_SAMPLE_EFFICIENT),
    SINGLE_STEPS_FOR_HINDSIGHT,
]


def _on_envs(lander: Tree) -> list[Rule]:
    rules = on_envs({"CartPole-v1": {}, "LunarLander-v3": Q_LEARNING_LANDER | lander, **ATARI})
    return [*rules, Rule(("light path",), _LIGHT_PONG, "PongNoFrameskip-v4")]


DQN = Presets(
    Q_LEARNING,
    rules=[
        when("hindsight", then={**HINDSIGHT, "policy.discount_factor": 0.95}),
        *_SHARED_RULES,
        *_on_envs(lander={}),
        when("light path", "atari", then={"policy.learn.gap_weight": 0.9}),
        Rule(("light path",), {"policy.learn.gap_weight": 0.0}, "PongNoFrameskip-v4"),
        when("fine-tuning", then=Q_LEARNING_FINE_TUNING),
        when("fine-tuning", "cheap steps", then=_FINE_TUNING_UPDATES),
        when("fine-tuning", "hindsight", then={"policy.nstep": 1}),
    ],
)

_C51_LANDER: Tree = {"env.norm_reward.use_norm": False, "env.reward_scale": 0.04, "policy.model.n_atom": 32}

C51 = Presets(Q_LEARNING, rules=[*_SHARED_RULES, *_on_envs(lander=_LONG_LANDER_RETURNS | _C51_LANDER)])

SQL = Presets(
    {**Q_LEARNING, "policy.learn.alpha": 0.01},
    rules=[*_SHARED_RULES, *_on_envs(lander={**_LONG_LANDER_RETURNS, "policy.learn.alpha": 0.003})],
)
