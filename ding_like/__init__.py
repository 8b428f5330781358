"""Reinforcement learning in one line: ``A2CAgent(env_id=...).train()``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ding_like.version import __version__ as __version__

__all__ = [
    "PPOF",
    "A2CAgent",
    "BCAgent",
    "C51Agent",
    "CQLAgent",
    "DDPGAgent",
    "DQNAgent",
    "EvalReturn",
    "IQLAgent",
    "MOPOAgent",
    "PGAgent",
    "PPOOffPolicyAgent",
    "SACAgent",
    "SQLAgent",
    "TD3Agent",
    "TD3BCAgent",
    "TrainingReturn",
    "algo_supported",
    "env_supported",
    "is_supported",
    "load",
    "supported_algo",
    "supported_algo_list",
    "supported_env",
]

if TYPE_CHECKING:
    from ding_like.bonus import (
        PPOF,
        A2CAgent,
        C51Agent,
        DDPGAgent,
        DQNAgent,
        EvalReturn,
        PGAgent,
        PPOOffPolicyAgent,
        SACAgent,
        SQLAgent,
        TD3Agent,
        TrainingReturn,
        algo_supported,
        env_supported,
        is_supported,
        supported_algo,
        supported_algo_list,
        supported_env,
    )
    from ding_like.loading import load
    from ding_like.offline import BCAgent, CQLAgent, IQLAgent, MOPOAgent, TD3BCAgent

_HOMES = {"load": "loading", **dict.fromkeys(("BCAgent", "CQLAgent", "IQLAgent", "MOPOAgent", "TD3BCAgent"), "offline")}


def __getattr__(name: str) -> Any:
    # Resolved on first use, so that env workers and configs do not pay for importing torch.
    if name in __all__:
        return getattr(import_module(f"ding_like.{_HOMES.get(name, 'bonus')}"), name)
    if name in ("bonus", "config", "data", "envs", "experiments", "model", "offline", "policy", "spec"):
        return import_module(f"ding_like.{name}")
    raise AttributeError(f"module 'ding_like' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
