"""Copies of a user's env, with its wrappers and constructor arguments."""

import copy
from typing import Any

from gymnasium.utils import EzPickle


def copy_env(env: Any) -> Any:
    # An env that has been rendered holds pygame objects. They cannot be copied, and come back on the next render.
    inner = getattr(env, "unwrapped", env)
    windows = {id(value): None for value in vars(inner).values() if type(value).__module__.startswith("pygame")}
    duplicate = copy.deepcopy(env, windows)
    if isinstance(inner, EzPickle):
        # Box2D and MuJoCo envs are built anew from their arguments, and forget what was set on them since.
        settings = {name: value for name, value in vars(inner).items() if isinstance(value, int | float | str)}
        vars(duplicate.unwrapped).update(settings, spec=vars(inner).get("spec"))
    return duplicate
