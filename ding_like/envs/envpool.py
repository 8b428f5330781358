"""``cfg.env.backend='envpool'``: EnvPool's native version of a Gymnasium env collects the training data."""

import warnings
from typing import Any

import gymnasium as gym

from ding_like.envs.factory import EnvFactory
from ding_like.envs.vector.gym_vector import GymVecEnv
from ding_like.envs.wrappers.atari import Lives
from ding_like.envs.wrappers.packing import packed, stacked
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra


def pool_arguments(source: EnvFactory) -> dict[str, Any]:
    """What ``envpool.make_gymnasium`` needs to make the same task. Raises if it cannot."""
    envpool = require_extra("envpool", "envpool", "cfg.env.backend='envpool'")
    if not source.is_by_id or isinstance(source.wrappers, list):
        raise UsageError(
            "cfg.env.backend='envpool' makes envs from env_id alone, so it cannot take env= or a list of wrappers."
        )
    spec = gym.spec(str(source.env_id))
    arguments: dict[str, Any] = {"task_id": spec.id, "max_episode_steps": source.episode_cap}
    if source.is_atari:
        game, shared = spec.kwargs["game"], ("repeat_action_probability", "full_action_space")
        arguments |= {key: spec.kwargs[key] for key in shared} | {"stack_num": 1}
        arguments["task_id"] = f"{game.title().replace('_', '')}-v5"
    if arguments["task_id"] not in envpool.list_all_envs():
        raise UsageError(f"EnvPool has no {spec.id}. Leave cfg.env.backend out.")
    return arguments


def open_pool(source: EnvFactory, size: int, seed: int) -> GymVecEnv:
    """A pool takes its seed only when it is made. Its spaces have slips, so the Gymnasium env's are used."""
    arguments = pool_arguments(source)
    import envpool

    def wrap_fn(env: gym.Env) -> gym.Env:
        if source.is_atari:
            env = Lives(gym.wrappers.TransformObservation(env, lambda stack: stack[0], None))
        env.observation_space = source.frame_space
        return packed(stacked(env, source.env_spaces.frames), source.env_spaces)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        pool: Any = envpool.make_gymnasium(**arguments, num_envs=size, seed=seed % (2**31 - size))
        group = GymVecEnv(pool, source.env_spaces, wrap_fn)
    group.callback(pool.close)
    return group
