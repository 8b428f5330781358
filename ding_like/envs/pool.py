"""``cfg.env.backend='envpool'``: EnvPool's native version of a Gymnasium env collects the training data."""

import warnings
from typing import Any

import gymnasium as gym

from ding_like.envs.atari import Lives
from ding_like.envs.packing import packed, stacked
from ding_like.envs.source import EnvSource
from ding_like.envs.vector import VectorGroup
from ding_like.extras import need


def pool_arguments(source: EnvSource) -> dict[str, Any]:
    """What ``envpool.make_gymnasium`` needs to make the same task. Raises if it cannot."""
    envpool = need("envpool", "envpool", "cfg.env.backend='envpool'")
    if not source.is_by_id or isinstance(source.wrappers, list):
        raise ValueError(
            "cfg.env.backend='envpool' makes envs from env_id alone, so it cannot take env= or a list of wrappers."
        )
    spec = gym.spec(str(source.env_id))
    arguments: dict[str, Any] = {"task_id": spec.id, "max_episode_steps": source.episode_cap}
    if source.is_atari:
        game, shared = spec.kwargs["game"], ("repeat_action_probability", "full_action_space")
        arguments |= {key: spec.kwargs[key] for key in shared} | {"stack_num": 1}
        arguments["task_id"] = f"{game.title().replace('_', '')}-v5"
    if arguments["task_id"] not in envpool.list_all_envs():
        raise ValueError(f"EnvPool has no {spec.id}. Leave cfg.env.backend out.")
    return arguments


def open_pool(source: EnvSource, size: int, seed: int) -> VectorGroup:
    """A pool takes its seed only when it is made. Its spaces have slips, so the Gymnasium env's are used."""
    arguments = pool_arguments(source)
    import envpool

    def dress(env: gym.Env) -> gym.Env:
        if source.is_atari:
            env = Lives(gym.wrappers.TransformObservation(env, lambda stack: stack[0], None))
        env.observation_space = source.frame_space
        return packed(stacked(env, source.interface.frames), source.interface)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        pool: Any = envpool.make_gymnasium(**arguments, num_envs=size, seed=seed % (2**31 - size))
        group = VectorGroup(pool, source.interface, dress)
    group.callback(pool.close)
    return group
