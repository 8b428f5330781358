"""Offers an algorithm's presets under the names that DI-engine's ``config.example`` has."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from easydict import EasyDict

from ding_like.config.common import Config
from ding_like.config.presets.base import Presets
from ding_like.config.resolve import as_tree, default_exp_name, resolve
from ding_like.config.tasks import SUCCESSORS, TASKS


def make_env(cfg: Any, **kwargs: Any) -> Any:
    """The env that a ``cfg.env`` describes."""
    from ding_like.envs import DingEnvWrapper

    return DingEnvWrapper(cfg=cfg, **kwargs)


def publish(
    module: str, schema: type[Config], presets: Presets
) -> tuple[dict[str, EasyDict], dict[str, Callable[..., Any]]]:
    """Whole cfgs and env factories by env id. Also gives ``module`` submodules such as ``gym_lunarlander_v2``."""
    cfgs = {}
    for env_id in presets.env_ids:
        task = TASKS[SUCCESSORS.get(env_id, env_id)]
        cfgs[env_id] = cfg = EasyDict(as_tree(resolve(schema, presets.choose(task)[1], task)))
        cfg.env.env_id = env_id
        cfg.exp_name = default_exp_name(env_id, schema.algorithm)

        name = "gym_" + env_id.lower().replace("-", "_")
        for spelling in {name, name.replace("spaceinvaders", "spaceInvaders")}:  # the second is DI-engine's
            submodule = sys.modules[f"{module}.{spelling}"] = ModuleType(f"{module}.{spelling}")
            vars(submodule).update(cfg=cfg, env=make_env)
            setattr(sys.modules[module], spelling, submodule)
    return cfgs, dict.fromkeys(cfgs, make_env)
