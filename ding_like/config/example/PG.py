"""PG's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.presets.base import Presets
from ding_like.config.presets.shared import BOUNDED_MEAN, EVERY_AGENT, QUIET_LANDER

PRESETS = Presets(
    general={
        **EVERY_AGENT,
        "policy.model.encoder_hidden_size_list": [64, 64],
        "policy.model.head_layer_num": 0,
        "policy.collect.n_episode": 8,
        "policy.learn.batch_size": 1024,
        "policy.learn.learning_rate": 3e-3,
        "policy.learn.baseline": True,
        "policy.learn.adv_norm": True,
        "policy.learn.ppo_param_init": True,
        "policy.learn.entropy_weight": 0.003,
        "policy.eval.evaluator.eval_freq": 10,
    },
    bounded=BOUNDED_MEAN,
    images={"policy.model.encoder_hidden_size_list": [32, 64, 64, 256]},
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": {},
        "Pendulum-v1": {"env.stop_value": -250, "policy.collect.discount_factor": 0.95},
        "LunarLanderContinuous-v3": {
            **QUIET_LANDER,
            "policy.learn.batch_size": 2048,
            "policy.learn.learning_rate": 1e-3,
            "policy.learn.learning_rate_critic": 1e-2,
        },
        "BipedalWalker-v3": {},
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
