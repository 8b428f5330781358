"""Which agents there are, and which envs have presets. Every agent also trains on envs that have none."""

from collections.abc import Mapping

from ding_like.agent.base import Agent
from ding_like.bonus.a2c import A2CAgent
from ding_like.bonus.c51 import C51Agent
from ding_like.bonus.ddpg import DDPGAgent
from ding_like.bonus.dqn import DQNAgent
from ding_like.bonus.pg import PGAgent
from ding_like.bonus.ppo_offpolicy import PPOOffPolicyAgent
from ding_like.bonus.ppof import PPOF
from ding_like.bonus.sac import SACAgent
from ding_like.bonus.sql import SQLAgent
from ding_like.bonus.td3 import TD3Agent
from ding_like.utils.errors import UsageError

_AGENTS = (A2CAgent, C51Agent, DDPGAgent, DQNAgent, PGAgent, PPOF, PPOOffPolicyAgent, SACAgent, SQLAgent, TD3Agent)

supported_algo: dict[str, type[Agent]] = {agent._schema.algorithm: agent for agent in _AGENTS}
supported_algo_list = list(supported_algo)
supported_env = sorted({env_id for agent in _AGENTS for env_id in agent.supported_env_list})


def env_supported(algo: str | None = None) -> list[str]:
    """The envs for which an algorithm, named in any letter case, has a preset; by default, any algorithm."""
    return list(supported_env if algo is None else named(algo, supported_algo).supported_env_list)


def named(name: str, kinds: Mapping[str, type[Agent]]) -> type[Agent]:
    """By its algorithm's or its class's name, in any letter case. PPOF is also PPO."""
    known = {spelling.lower(): kind for key, kind in kinds.items() for spelling in (key, kind.__name__)}
    if kind := known.get({"ppo": "ppof", "td3+bc": "td3bc"}.get(name.lower(), name.lower())):
        return kind
    raise UsageError(f"Unknown algorithm {name!r}. Choose from {', '.join(kinds)}.")


def algo_supported(env_id: str | None = None) -> list[str]:
    """The algorithms that have a preset for an env; by default, all of them."""
    return [name for name, agent in supported_algo.items() if env_id is None or env_id in agent.supported_env_list]


def is_supported(env_id: str | None = None, algo: str | None = None) -> bool:
    """Whether there is a preset for the env, the algorithm, or the pair."""
    if env_id is None and algo is None:
        raise UsageError("Give env_id, algo or both.")
    return any(algo is None or name.lower() == algo.lower() for name in algo_supported(env_id))
