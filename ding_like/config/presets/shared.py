"""Settings that the presets of several families of algorithms share."""

from ding_like.config.presets.base import when
from ding_like.config.tree import Tree

ATARI = [f"{game}NoFrameskip-v4" for game in ("Pong", "Qbert", "SpaceInvaders")]
# Stop values: the returns of a good gait. Gymnasium's thresholds are missing, far lower, or beyond most policies.
MUJOCO = {"HalfCheetah-v5": 10_000, "Hopper-v5": 3000, "Walker2d-v5": 4200}

# Normalising observations and rewards makes learning independent of an env's units.
EVERY_AGENT: Tree = {
    "env.collector_env_num": 16,
    "env.evaluator_env_num": 16,
    "env.n_evaluator_episode": 4,
    "env.norm_obs.use_norm": True,
    "env.norm_reward.use_norm": True,
    "policy.eval.evaluator.adaptive": True,
}

# Gymnasium gives Pendulum no threshold. Perfect play averages about -140.
PENDULUM: Tree = {"env.stop_value": -200}

# Goals are near, or no episode would reach them by chance. Relabelled rows are single steps anyway.
HINDSIGHT: Tree = {"policy.hindsight.strategy": "future", "policy.nstep": 1}
SINGLE_STEPS_FOR_HINDSIGHT = when("costly steps", "hindsight", then={"policy.nstep": 1})

# One convolution and one hidden layer, as in PQN, which is light enough to be compiled.
SMALL_IMAGES: Tree = {"policy.model.encoder_hidden_size_list": [16, 128], "policy.learn.learning_rate": 1e-3}

# Evaluating takes env steps too, so it is by their count, and with few episodes at a time.
SAMPLE_EFFICIENT: Tree = {
    "env.collector_env_num": 1,
    "env.evaluator_env_num": 2,
    "env.n_evaluator_episode": 2,
    "env.n_confirm_episode": 24,
    "env.n_confirm_step": 0,
    "env.confirm_margin": 2.0,
    "policy.eval.evaluator.eval_env_steps": 500,
    "policy.random_collect_size": 200,
    "policy.collect.n_sample": 8,
    "policy.learn.update_per_collect": 16,
    "policy.learn.batch_size": 128,
}

# An Atari episode lasts thousands of steps, so evaluating is costly.
RARE_EVALUATIONS: Tree = {"policy.eval.evaluator.eval_freq": 10_000}
