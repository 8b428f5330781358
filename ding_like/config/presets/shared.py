"""Settings that several algorithms' presets have in common."""

from ding_like.config.tree import Tree

ATARI = [f"{game}NoFrameskip-v4" for game in ("Pong", "Qbert", "SpaceInvaders")]
# Returns of a good gait. Gymnasium's thresholds are missing, far below one, or out of most policies' reach.
MUJOCO = {"HalfCheetah-v5": 10_000, "Hopper-v5": 3000, "Walker2d-v5": 4200}

# Normalising both makes learning independent of the units in which an env happens to speak.
EVERY_AGENT: Tree = {
    "env.collector_env_num": 16,
    "env.evaluator_env_num": 16,
    "env.n_evaluator_episode": 4,
    "env.norm_obs.use_norm": True,
    "env.norm_reward.use_norm": True,
}

# Gymnasium gives Pendulum no threshold. Perfect play averages about -140.
PENDULUM: Tree = {"env.stop_value": -200}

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

# A lander comes to rest only after many steps in a row without a thrust, so little noise may be left.
Q_LEARNING_LANDER: Tree = {
    "policy.discount_factor": 0.995,
    "policy.collect.n_sample": 128,
    "policy.learn.batch_size": 256,
    "policy.learn.lr_scheduler": (2000, 0.2),
    "policy.other.eps.end": 0.01,
    "policy.eval.evaluator.eval_freq": 500,
}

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

SMALL_IMAGES: Tree = {"policy.model.encoder_hidden_size_list": [16, 32, 32, 128], "policy.learn.learning_rate": 1e-3}

# An Atari game lasts thousands of steps.
RARE_EVALUATIONS: Tree = {"policy.eval.evaluator.eval_freq": 10_000}

Q_LEARNING_ATARI: Tree = {
    **RARE_EVALUATIONS,
    "policy.learn.target_update_freq": 500,
    "policy.random_collect_size": 20_000,
    "policy.learn.learning_rate": 1e-4,
    "policy.other.eps": {"end": 0.01, "decay": 250_000},
    "policy.other.replay_buffer.replay_buffer_size": 250_000,
}

ACTOR_CRITIC: Tree = {
    **EVERY_AGENT,
    "policy.model.share_encoder": False,
    "policy.model.encoder_hidden_size_list": [64, 64],
    "policy.model.actor_head_layer_num": 0,
    "policy.model.critic_head_layer_num": 0,
    "policy.learn.ppo_param_init": True,
    "policy.learn.adv_norm": True,
    "policy.learn.value_norm": None,
    "policy.collect.discount_factor": 0.99,
}

# Beyond the bounds all actions are alike, so nothing would pull back a mean that has drifted there.
BOUNDED_MEAN: Tree = {"policy.model.bound_type": "tanh"}

PPO_PENDULUM: Tree = {**PENDULUM, "policy.collect.discount_factor": 0.95, "policy.collect.gae_lambda": 0.9}

# With a shorter horizon, hovering looks as good as landing.
PPO_LANDER: Tree = {
    "env.norm_reward.use_norm": False,
    "env.reward_scale": 0.03,
    "policy.collect.discount_factor": 0.999,
    "policy.collect.gae_lambda": 0.97,
    "policy.learn.learning_rate": 2e-3,
    "policy.eval.evaluator.eval_freq": 256,
}

# The side engines fire beyond 0.5, so a policy with more noise than this hardly ever comes to rest.
QUIET_LANDER: Tree = {
    "policy.model.sigma_type": "fixed",
    "policy.model.fixed_sigma_value": 0.3,
    "policy.model.bound_type": None,
}

ACTOR_CRITIC_IMAGES: Tree = {
    "env.collector_env_num": 8,
    "env.evaluator_env_num": 4,
    "policy.model.share_encoder": True,
    "policy.model.encoder_hidden_size_list": [32, 64, 64, 256],
    "policy.model.actor_head_layer_num": 1,
    "policy.model.critic_head_layer_num": 1,
    "policy.learn.learning_rate": 2.5e-4,
    "policy.learn.batch_size": 256,
}

PPO_ATARI: Tree = {
    "policy.learn.clip_ratio": 0.1,
    "policy.learn.entropy_weight": 0.01,
    "policy.eval.evaluator.eval_freq": 2000,
}

Q_ACTOR_CRITIC: Tree = {
    **EVERY_AGENT,
    "env.collector_env_num": 8,
    "policy.model.layer_norm": True,
    "policy.nstep": 3,
    "policy.random_collect_size": 1000,
    "policy.collect.n_sample": 32,
    "policy.learn.update_per_collect": 8,
    "policy.learn.batch_size": 128,
    "policy.learn.target_theta": 0.02,
    "policy.other.replay_buffer.replay_buffer_size": 500_000,
    "policy.eval.evaluator.eval_freq": 1000,
}

DRIFTING_NOISE: Tree = {"policy.collect.noise_correlation": 0.7}

# Noise that drifts slowly cuts the engine for long enough to find out that landing pays.
Q_ACTOR_CRITIC_LANDER: Tree = {
    "env.collector_env_num": 16,
    "env.norm_obs.use_norm": False,
    "policy.nstep": 6,
    "policy.collect.n_sample": 128,
    "policy.collect.noise_correlation": 0.95,
    "policy.learn.update_per_collect": 16,
    "policy.learn.batch_size": 256,
    "policy.eval.evaluator.eval_freq": 500,
}

Q_ACTOR_CRITIC_LEGS: Tree = {
    "policy.model.actor_head_hidden_size": 128,
    "policy.model.critic_head_hidden_size": 128,
    "policy.random_collect_size": 5000,
    "policy.collect.n_sample": 64,
    "policy.collect.noise_correlation": 0.3,
    "policy.learn.update_per_collect": 16,
    "policy.learn.batch_size": 256,
    "policy.learn.actor_update_freq": 2,
    "policy.learn.target_theta": 0.01,
    "policy.other.replay_buffer.replay_buffer_size": 1_000_000,
    "policy.eval.evaluator.eval_freq": 5000,
}

Q_ACTOR_CRITIC_MUJOCO: dict[str, Tree] = {
    # The cheetah cannot fall, so it has no late news for n-step returns to carry.
    env_id: {**Q_ACTOR_CRITIC_LEGS, "env.stop_value": goal, "policy.nstep": 1 if "Cheetah" in env_id else 3}
    for env_id, goal in MUJOCO.items()
}

# A fall's -100 would swamp every other reward, and teach the walker to stand still.
Q_ACTOR_CRITIC_WALKER: Tree = {**Q_ACTOR_CRITIC_LEGS, "env.rew_clip": True, "policy.learn.update_per_collect": 12}

Q_ACTOR_CRITIC_IMAGES: Tree = {
    "policy.model.encoder_hidden_size_list": [32, 64, 64, 128],
    "policy.model.share_encoder": True,
    "policy.other.replay_buffer.replay_buffer_size": 50_000,
}
