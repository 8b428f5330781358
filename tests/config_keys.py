"""What the tests that change every key of a cfg, online and offline, know about the keys."""

import gymnasium as gym

# Keys that do not touch learning, or that the env dictates. Each has a test elsewhere.
ELSEWHERE = {
    *("step_timeout", "eval_env_steps", "envs_per_actor", "cpus_per_actor"),
    *("exp_name", "preset", "env_id", "stop_value", "n_confirm_episode", "max_eval_steps", "eval_freq", "cuda"),
    *("evaluator_env_num", "n_evaluator_episode", "deterministic_eval", "obs_shape", "action_shape", "action_space"),
    *("encoder", "impala_cnn_encoder", "compile", "device", "action_mask", "backend", "compact"),
    *("flatten_obs", "info_keys", "adaptive", "strategy", "share", "concat_obs"),
}
# A value where flipping or halving the default will not do.
OTHER_VALUE = {
    "seed": 1,
    "frame_stack": 2,
    "fade_steps": 20,
    "env_wrapper": [lambda env: gym.wrappers.TransformReward(env, abs)],
    "activation": "tanh",
    "norm_type": "LN",
    "encoder_hidden_size_list": [5],
    "head_hidden_size": 5,
    "dropout": 0.5,
    "init_bias": 1.0,
    "noise_correlation": 0.9,
    "learning_rate_critic": 0.1,
    "sigma_type": "conditioned",
    "bound_type": "tanh",
    "lr_scheduler": (2, 0.1),
    "betas": (0.5, 0.5),
    "eps": 0.1,
    "grad_norm": 1e-9,
    "grad_clip_type": None,
    "weight_decay": 0.1,
    "target_kl": 1e-12,
    "target_entropy": 10.0,
    "value_norm": "symlog",
    "clip_ratio": 1e-4,
    "type": "linear",
    "end": 0.9,
    "nstep": 2,
    "actor_update_freq": 3,
    "target_update_freq": 2,
    "anneal_step": 1,
    "random_collect_size": 48,
    "replay_buffer_size": 10,
    "min": -0.01,
    "max": 0.01,
    "sde_sample_freq": 3,
    "memory": "gru",
    "sequence_length": 2,
}
