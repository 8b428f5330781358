"""Definitions, and models from them that are small enough to train in a blink."""

import gymnasium as gym
from helpers import Noisy

from ding_like import spec
from ding_like.spec.storing import DEFINITION_TYPES

SMALL = {"learning_starts": 8, "batch_size": 8, "n_steps": 16, "n_epochs": 2, "target_update_interval": 4, "seed": 0}


def define(kind="SAC", **fields):
    return getattr(spec, f"{kind}Agent")(**{"type": kind, "policy": "MlpPolicy", "save_location": "out", **fields})


def env_for(kind):
    return Noisy(action_space="discrete" if kind == "DQN" else gym.spaces.Box(-3, 5, (1,)), reward=10)


def small(kind, env=None, **fields):
    known = {name: value for name, value in SMALL.items() if name in DEFINITION_TYPES[kind].model_fields}
    fields["policy_kwargs"] = {"net_arch": [8], **fields.get("policy_kwargs", {})}
    return define(kind, **known | fields).get_agent(env or env_for(kind))
