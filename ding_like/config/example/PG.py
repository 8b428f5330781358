"""PG's presets."""

from ding_like.config.example.publish import publish
from ding_like.config.example.shared import EVERY_AGENT, PENDULUM
from ding_like.config.presets import Presets

PRESETS = Presets(
    general={
        **EVERY_AGENT,
        "policy.model.encoder_hidden_size_list": [64, 64],
        "policy.model.head_layer_num": 0,
        "policy.collect.n_episode": 16,
        "policy.learn.batch_size": 256,
        "policy.learn.baseline": True,
        "policy.learn.adv_norm": True,
        "policy.learn.ppo_param_init": True,
        "policy.learn.entropy_weight": 0.003,
        "policy.eval.evaluator.eval_freq": 10,
    },
    images={"policy.model.encoder_hidden_size_list": [32, 64, 64, 256]},
    envs={
        "CartPole-v1": {},
        "LunarLander-v3": {},
        "Pendulum-v1": PENDULUM,
        "LunarLanderContinuous-v3": {},
        "BipedalWalker-v3": {},
    },
)

supported_env_cfg, supported_env = publish(__name__, PRESETS)
