"""No key of any schema is accepted and then unused: changing it changes the trained weights."""

import gymnasium as gym
import pytest
from helpers import ALGORITHMS, DISCRETE_ONLY, SCHEMAS, Noisy, small_cfg, weights

import ding_like
from ding_like.config.tree import flatten, merge, nest

# Keys that do not touch learning, or that the env dictates. Each has a test elsewhere.
ELSEWHERE = {
    *("step_timeout", "eval_env_steps", "envs_per_actor", "cpus_per_actor"),
    *("exp_name", "preset", "env_id", "stop_value", "n_confirm_episode", "max_eval_steps", "eval_freq", "cuda"),
    *("evaluator_env_num", "n_evaluator_episode", "deterministic_eval", "obs_shape", "action_shape", "action_space"),
    *("encoder", "impala_cnn_encoder", "compile", "device", "action_mask", "backend", "compact"),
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
}
PRIORITY = {"policy.priority": True}
SMOOTHING = {"policy.learn.noise": True}
# What must be on for a key to matter, by the key's last parts.
NEEDS = {
    **dict.fromkeys(("sde_log_std_init", "sde_sample_freq", "use_sde_at_warmup"), {"policy.model.use_sde": True}),
    "priority_IS_weight": PRIORITY,
    "replay_buffer.alpha": PRIORITY,
    "replay_buffer.beta": PRIORITY,
    "anneal_step": PRIORITY,
    "learn.noise_sigma": SMOOTHING,
    "noise_range.min": SMOOTHING,
    "noise_range.max": SMOOTHING,
    "fixed_sigma_value": {"policy.model.sigma_type": "fixed"},
    "share_encoder": {"policy.model.encoder_hidden_size_list": [4]},
    "learning_rate_critic": {"policy.learn.baseline": True},
    "target_tau": {"policy.learn.target_update_freq": 1},
    "ignore_done": {"policy.learn.baseline": True},
    "value_clip": {"policy.learn.clip_ratio": 1e-4},
    "target_kl": {"policy.learn.epoch_per_collect": 5},
}


def trained(algorithm, changes):
    space = "discrete" if algorithm in DISCRETE_ONLY else gym.spaces.Box(-3, 3, (1,))
    base = {"preset": False, **({"policy.other.eps.decay": 40} if algorithm in DISCRETE_ONLY else {})}
    known = set(SCHEMAS[algorithm].paths())
    cfg = merge(small_cfg(algorithm), nest(base), nest({key: changes[key] for key in changes if key in known}))
    agent = ding_like.supported_algo[algorithm](env=Noisy(action_space=space, reward=10), cfg=cfg)
    agent.train(64, **{"reward_model": "rnd"} if algorithm == "PPOF" else {})
    return agent


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_key_changes_the_weights(algorithm, no_curve):
    default, unused = trained(algorithm, {}), []
    for key, value in flatten(default.cfg).items():
        name = key.rpartition(".")[2]
        if name in ELSEWHERE or (name == "act_scale" and algorithm in DISCRETE_ONLY):  # refused there
            continue
        needs = next((needs for ending, needs in NEEDS.items() if key.endswith(ending)), {})
        if name in OTHER_VALUE:
            other = OTHER_VALUE[name]
        else:
            other = not value if isinstance(value, bool) else value // 2 if isinstance(value, int) else value / 2
        before = trained(algorithm, needs) if needs else default
        if weights(trained(algorithm, {**needs, key: other})).equal(weights(before)):
            unused.append(key)
    assert not unused
