"""Offers an algorithm's presets under the names that DI-engine's ``config.example`` has."""

import sys
from types import ModuleType
from typing import Any

from easydict import EasyDict

from ding_like.config.common import Config, PolicyConfig
from ding_like.config.presets.base import Presets
from ding_like.config.resolve import as_tree, default_exp_name, resolve
from ding_like.config.tasks import SUCCESSORS, TASKS


def make_env(cfg: Any, **kwargs: Any) -> Any:
    """The env that a ``cfg.env`` describes."""
    from ding_like.envs import DingEnvWrapper

    return DingEnvWrapper(cfg=cfg, **kwargs)


def _module(path: str, **contents: Any) -> ModuleType:
    """A module that ``import`` finds, though it has no file."""
    module = sys.modules[path] = ModuleType(path, "Presets as complete cfgs, with functions that make their envs.")
    vars(module).update(contents)
    return module


def publish(algorithm: str, policy_schema: type[PolicyConfig], presets: Presets) -> Any:
    """A module with whole cfgs and env factories by env id, and submodules such as ``gym_lunarlander_v2``."""
    path = f"{__package__}.{algorithm}"
    schema = Config.for_algorithm(algorithm, policy_schema)
    cfgs, submodules = {}, {}
    for env_id in presets.env_ids:
        task = TASKS[SUCCESSORS.get(env_id, env_id)]
        cfgs[env_id] = cfg = EasyDict(as_tree(resolve(schema, presets.choose(task)[1], task)))
        cfg.env.env_id = env_id
        cfg.exp_name = default_exp_name(env_id, algorithm)

        name = "gym_" + env_id.lower().replace("-", "_")
        for spelling in {name, name.replace("spaceinvaders", "spaceInvaders")}:  # the second is DI-engine's
            submodules[spelling] = _module(f"{path}.{spelling}", cfg=cfg, env=make_env)
    return _module(path, supported_env_cfg=cfgs, supported_env=dict.fromkeys(cfgs, make_env), **submodules)
