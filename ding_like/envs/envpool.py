"""EnvPool backend: with ``cfg.env.backend='envpool'``, its native version of a Gymnasium env collects the data."""

import warnings
from typing import Any

import gymnasium as gym

from ding_like.envs.factory import EnvFactory
from ding_like.envs.vector.gym_vector import GymVecEnv
from ding_like.envs.wrappers.atari import LifeLossWrapper
from ding_like.envs.wrappers.packing import packed, stacked
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra


def pool_arguments(factory: EnvFactory) -> dict[str, Any]:
    """What ``envpool.make_gymnasium`` needs to make the same task. Raises if it cannot."""
    envpool = require_extra("envpool", "envpool", "cfg.env.backend='envpool'")
    if not factory.is_by_id or isinstance(factory.wrappers, list):
        raise UsageError(
            "cfg.env.backend='envpool' makes envs from env_id alone, so it cannot take env= or a list of wrappers."
        )
    spec = gym.spec(str(factory.env_id))
    arguments: dict[str, Any] = {"task_id": spec.id, "max_episode_steps": factory.episode_cap}
    if factory.is_atari:
        game = spec.kwargs["game"]
        shared = ("repeat_action_probability", "full_action_space")
        arguments |= {key: spec.kwargs[key] for key in shared} | {"stack_num": 1}
        arguments["task_id"] = f"{game.title().replace('_', '')}-v5"
    if arguments["task_id"] not in envpool.list_all_envs():
        raise UsageError(f"EnvPool has no {spec.id}. Leave cfg.env.backend out.")
    return arguments


def open_pool(factory: EnvFactory, size: int, seed: int, keep_infos: bool = False) -> GymVecEnv:
    """Make a pool of ``size`` envs. EnvPool takes its seed only here, and ignores those given to ``reset``.

    ``keep_infos`` is as in ``open_vec_env``.
    """
    arguments = pool_arguments(factory)
    import envpool

    def wrap_fn(env: gym.Env) -> gym.Env:
        if factory.is_atari:
            env = LifeLossWrapper(gym.wrappers.TransformObservation(env, lambda stack: stack[0], None))
        env.observation_space = factory.frame_space  # Gymnasium's, because some of EnvPool's spaces are wrong
        return packed(stacked(env, factory.env_spaces.frames), factory.env_spaces)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        pool: Any = envpool.make_gymnasium(**arguments, num_envs=size, seed=seed % (2**31 - size))
        envs = GymVecEnv(pool, factory.env_spaces, wrap_fn, keep_infos)
    envs.callback(pool.close)
    return envs
