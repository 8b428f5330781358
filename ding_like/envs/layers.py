"""The layers of an env: its wrappers, our adapters from other APIs, and the env itself."""

from typing import Any

import gymnasium as gym

_LIBRARIES = ("gymnasium.", "ale_py.", "ding_like.")


def layers(env: Any, *, into_adapters: bool = True) -> list[Any]:
    """An env's wrappers from the outside in, and last the env itself.

    Without ``into_adapters``, an adapter of ours counts as the env, so that all layers have Gymnasium's API.
    """
    found = [env]
    while True:
        if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
            env = env.env
        elif into_adapters and type(env).__module__.startswith("ding_like.") and hasattr(env, "inner"):
            env = env.inner
        else:
            return found
        found.append(env)


def is_a_librarys(layer: Any) -> bool:
    """Whether a layer, and any function that it was given, comes with Gymnasium, ale-py or this library.

    This is the one test of whose code something is. It may spare an env a check, and never changes a result.
    """
    parts = [type(layer), *filter(callable, getattr(layer, "__dict__", {}).values())]
    return all(str(getattr(part, "__module__", "")).startswith(_LIBRARIES) for part in parts)


def runs_users_code(env: Any) -> bool:
    return not all(map(is_a_librarys, layers(env)))
