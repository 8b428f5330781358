"""Looks up env ids in Gymnasium's registry, replacing retired ids by their successors."""

import dataclasses
import difflib
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, load_env_creator, parse_env_id

from ding_like.config.tasks import SUCCESSORS
from ding_like.config.tree import plain
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra
from ding_like.utils.log import warn_once


def _successor(env_id: str) -> str | None:
    """The id that replaces one which Gymnasium has retired."""
    spec = gym.registry.get(env_id)
    # The retired MuJoCo ids are still registered, with an entry point that only raises.
    if spec and getattr(spec.entry_point, "__module__", None) != "gymnasium.envs":
        return None
    if env_id in SUCCESSORS:
        return SUCCESSORS[env_id]
    try:
        namespace, name, version = parse_env_id(env_id)
    except gym.error.Error:
        return None
    latest = find_highest_version(namespace, name)
    if latest is None or (version is not None and version >= latest):
        return None
    return f"{namespace}/{name}-v{latest}" if namespace else f"{name}-v{latest}"


def find_spec(env_id: str) -> EnvSpec:
    """The registry's entry for an id. ``module:Id-v0`` imports the module first, as in Gymnasium."""
    module, _, env_id = env_id.rpartition(":")
    if module:
        import_module(module)
    if env_id not in gym.registry and (env_id.startswith("ALE/") or "NoFrameskip" in env_id):
        require_extra("ale_py", "atari", env_id)
    if successor := _successor(env_id):
        warn_once(f"Gymnasium does not offer {env_id}; using its successor, {successor}.")
        env_id = successor
    if env_id not in gym.registry:
        by_lower = {known.lower(): known for known in gym.registry}
        nearest = difflib.get_close_matches(env_id.lower(), by_lower, n=1)
        hint = f"Did you mean {by_lower[nearest[0]]!r}? " if nearest else ""
        raise UsageError(f"Unknown env id {env_id!r}. {hint}Register your env with Gymnasium, or pass it as env=.")
    return gym.registry[env_id]


def portable_spec(env_id: str) -> EnvSpec:
    """Like ``find_spec``, but an entry point in ``__main__`` is loaded now, as a subprocess has another one."""
    spec = find_spec(env_id)
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return dataclasses.replace(spec, entry_point=load_env_creator(spec.entry_point))  # type: ignore[arg-type]
    return spec


def plain_id(spec: Any) -> str | None:
    """A spec's id, unless that alone would make another env: one with other arguments, wrappers or time limit."""

    def recipe(each: Any) -> tuple[Any, ...]:
        given = getattr(each, "kwargs", None) or {}
        kwargs = {key: plain(given[key]) for key in given.keys() - {"render_mode", "num_envs", "vectorization_mode"}}
        return kwargs, getattr(each, "max_episode_steps", None), len(getattr(each, "additional_wrappers", None) or ())

    env_id = getattr(spec, "id", None)
    return env_id if env_id not in gym.registry or recipe(spec) == recipe(gym.registry[env_id]) else None
