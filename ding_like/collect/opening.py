"""Opens envs on this machine for a policy."""

from contextlib import AbstractContextManager

from ding_like.envs.factory import EnvFactory
from ding_like.envs.opening import open_vec_env
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.policy.state import AgentState


def open_envs(
    state: AgentState, factory: EnvFactory, size: int, context: str | None = None, debug: bool = False, **options: bool
) -> AbstractContextManager[VecEnv]:
    """``open_vec_env``, with the cfg's timeout, and with whole infos if the cfg or the policy reads any."""
    if state.reads_infos:
        options["keep_infos"] = True
    return open_vec_env(factory, size, context, debug, timeout=state.config.env.step_timeout, **options)
