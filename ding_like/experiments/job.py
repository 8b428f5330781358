"""One run, described so that another process can carry it out."""

import functools
import inspect
from dataclasses import dataclass
from typing import Any

import cloudpickle

from ding_like.agent.base import Agent
from ding_like.bonus.catalog import named, supported_algo
from ding_like.config.tree import Tree, plain, storable
from ding_like.envs.registry import portable_spec
from ding_like.experiments.fingerprint import fingerprint
from ding_like.utils.arguments import positive, whole
from ding_like.utils.errors import UsageError, UsageTypeError


@dataclass(frozen=True)
class Job:
    kind: type[Agent]
    env: Any  # the registry's entry for an id, which the other process may lack, or what ``env=`` takes
    seed: int
    cfg: Tree
    train: dict[str, Any]  # arguments
    episodes: int  # that score the best checkpoint; with 0 there is no score

    @functools.cached_property
    def settings(self) -> Tree:
        """Differs between two jobs that would give other results, unless only by code."""
        facts = {"algorithm": self.kind._schema.algorithm, "env": fingerprint(self.env), "seed": self.seed}
        return storable(plain(facts | {"train": self.train, "cfg": self.cfg, "episodes": self.episodes}))

    def pickled(self) -> bytes:
        try:
            return cloudpickle.dumps(self)
        except Exception as error:
            raise UsageError(
                f"The run cannot be sent to another process ({error}). For an env, pass a function that makes it."
            ) from error


def agent_class(agent: Any) -> type[Agent]:
    if isinstance(agent, str):
        return named(agent, supported_algo)
    if isinstance(agent, type) and issubclass(agent, Agent) and agent._schema.algorithm in supported_algo:
        return agent
    raise UsageTypeError(
        f"An agent is given by the name or the class of one of {', '.join(supported_algo)}, not {agent!r}."
    )


def portable_env(env: Any) -> Any:
    return portable_spec(env) if isinstance(env, str) else env


def train_arguments(kind: type[Agent], given: dict[str, Any]) -> dict[str, Any]:
    """Checked here, so that a slip fails once and not in every run."""
    known = [name for name in inspect.signature(kind.train).parameters if name not in ("self", "wandb_sweep")]
    if unknown := [name for name in given if name not in known]:
        raise UsageTypeError(f"{unknown[0]!r} is no argument here, nor of {kind.__name__}.train: {', '.join(known)}.")
    checks = {"step": whole, "patience": whole, "max_seconds": positive}
    return {
        name: checks[name](name, value) if name in checks else value  # type: ignore[operator]
        for name, value in given.items()
        if value is not None
    }
