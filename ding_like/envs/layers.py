"""The layers of an env: its wrappers, our adapters from other APIs, and the env itself."""

from typing import Any

import gymnasium as gym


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
