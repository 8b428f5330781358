"""One run, described so that another process can carry it out."""

import contextlib
import functools
import inspect
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
from torch import nn

import ding_like.bonus  # noqa: F401  # registers our agents
from ding_like.agent.online import Agent
from ding_like.agent.registry import find_agent, registered
from ding_like.checkpoint.checkpoint import own_class_name
from ding_like.config.tree import LIVE_OBJECT, Tree, at, differences, flatten, nest, plain, storable
from ding_like.data.datasets.dataset import fingerprint as dataset_fingerprint
from ding_like.data.datasets.loading import load_dataset
from ding_like.envs.registry import portable_spec
from ding_like.experiments.digest import Unreadable, digest
from ding_like.experiments.fingerprint import covers_all_values, fingerprint
from ding_like.policy.state import ModelFunction
from ding_like.utils.arguments import positive, whole
from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.files import write_json
from ding_like.utils.log import log, warn_once


@dataclass(frozen=True)
class Job:
    """One training run: an agent, an env, a seed and settings."""

    agent_class: type[Agent]
    env: Any  # the registry's entry for an id, which the other process may lack, or what ``env=`` takes
    seed: int
    cfg: Tree
    train: dict[str, Any]  # the arguments of the agent's `train`
    episodes: int  # how many episodes score the best checkpoint; with 0 there is no score
    model: ModelFunction | None = None
    trains_further: bool = False  # whether a run that the folder holds gets a new `train` call, and is not resumed

    @functools.cached_property
    def settings(self) -> Tree:
        """What identifies the job: its plain settings, and a digest of each part that may hold anything else."""
        return self._plain_settings | {"digests": self._digests()}

    def plain_differences(self, stored: Tree) -> list[str]:
        """The dotted keys in which stored ``settings`` are known to differ, without a look at the digests."""
        ours = {key: value for key, value in self._plain_settings.items() if key != "encoder" or key in stored}
        return differences({key: value for key, value in stored.items() if key != "digests"}, ours)

    def mismatch(self, stored: Tree) -> str | None:
        """None if stored ``settings`` are shown to be this job's, and else a phrase that says why they are not."""
        if changed := self.plain_differences(stored):
            return f"{changed[0]!r} differs"
        if "digests" in stored:
            changed = differences(stored["digests"], self.settings["digests"])
            return f"an object or code in {changed[0]!r} is not shown to be the same" if changed else None
        if LIVE_OBJECT in flatten(stored).values() or not covers_all_values([self.env, self.model]):
            return "ding_like 0.1.0 stored too little to compare its objects"
        return None

    def _digests(self) -> dict[str, str]:
        train = dict(self.train)
        if "demonstrations" in train:  # by their content, since a path may hold other data by now
            train["demonstrations"] = dataset_fingerprint(load_dataset(train["demonstrations"]))
        # Cfg keys and arguments are sorted, since their order means nothing.
        parts = {"agent": own_class_name(self.agent_class) and self.agent_class, "env": self.env, "model": self.model}
        parts |= {"cfg": sorted(flatten(self.cfg).items()), "train": sorted(train.items())}
        digests = {}
        for name, part in parts.items():
            try:
                digests[name] = digest(part)
            except Unreadable as what:
                warn_once(f"The {name} holds {what}, so nothing shows if it has changed. No earlier run is reused.")
                digests[name] = f"unreadable {uuid.uuid4().hex}"
        return digests

    @functools.cached_property
    def _plain_settings(self) -> Tree:
        identity: Tree = {"algorithm": self.agent_class.algorithm, "env": fingerprint(self.env), "seed": self.seed}
        # Built-in policies and models add no key, so that experiments stored before these keys existed still match.
        if any(map(own_class_name, self.agent_class.policy_classes())):
            identity["policy"] = _algorithm_fingerprint(self.agent_class)
        if (encoder := at(self.cfg, "policy.model.encoder")) is not None:
            identity["encoder"] = fingerprint(repr(encoder))
        if self.model is not None:
            identity["model"] = fingerprint(self.model)
        wrappers = at(self.cfg, "env.env_wrapper") or ()
        if named := [wrapper.command_line for wrapper in wrappers if hasattr(wrapper, "command_line")]:
            identity["wrappers"] = named
        return storable(plain(identity | {"train": self.train, "cfg": self.cfg, "episodes": self.episodes}))

    def pickled(self) -> bytes:
        try:
            return cloudpickle.dumps(self)
        except Exception as error:
            raise UsageError(
                f"The run cannot be sent to another process ({error}). For an env, pass a function that makes it."
            ) from error


def _algorithm_fingerprint(agent: type[Agent]) -> str:
    """Of the user's own code and defaults, so that a result is not taken for that of an edited algorithm."""
    policies = agent.policy_classes()
    models = [policy.model_class for policy in policies if hasattr(policy, "model_class")]
    own = [base for each in (*policies, *models) for base in each.__mro__ if own_class_name(base)]
    sources = []
    for function in (member for base in own for member in vars(base).values() if inspect.isfunction(member)):
        if not function.__module__.startswith(("torch.", "typing")):
            with contextlib.suppress(OSError):  # typed at a prompt
                sources.append(inspect.getsource(function))
    defaults = storable(agent.policy_class.default_config())
    return fingerprint([[policy.__name__ for policy in policies], sources, defaults, agent.presets])


def agent_class(agent: Any) -> type[Agent]:
    """The online agent class for a name or a class."""
    if isinstance(agent, str):
        return find_agent(agent, offline=False)
    if isinstance(agent, type) and issubclass(agent, Agent) and hasattr(agent, "policy_class"):
        return agent
    raise UsageTypeError(
        f"An agent is given by the name or the class of one of {', '.join(registered(offline=False))}, or by an "
        f"online agent's class of your own, not {agent!r}."
    )


def model_function(model: Any) -> ModelFunction | None:
    if model is not None and (isinstance(model, nn.Module) or not callable(model)):
        raise UsageTypeError(
            f"Each run needs its own model, so model must be a function that makes one, not {type(model).__name__}."
        )
    return model


def write_cfg(path: Path, cfg: Tree) -> None:
    """As a file for an agent's ``cfg=``."""
    flat = flatten(storable(cfg))
    if live := [key for key, value in flat.items() if value == LIVE_OBJECT]:
        log.warning(f"{path} lacks {', '.join(live)}, since no file holds code. Add that when you use it.")
    write_json(path, nest({key: value for key, value in flat.items() if key not in live}), keep_earlier=True)


def portable_env(env: Any) -> Any:
    return portable_spec(env) if isinstance(env, str) else env


def train_arguments(agent: type[Agent], given: dict[str, Any]) -> dict[str, Any]:
    """Validate the arguments of ``train`` up front, so that a mistake fails once and not in every run."""
    known = [name for name in inspect.signature(agent.train).parameters if name not in ("self", "wandb_sweep")]
    if unknown := [name for name in given if name not in known]:
        raise UsageTypeError(f"{unknown[0]!r} is no argument here, nor of {agent.__name__}.train: {', '.join(known)}.")
    checks = {"step": whole, "patience": whole, "max_seconds": positive}
    return {
        name: checks[name](name, value) if name in checks else value  # type: ignore[operator]
        for name, value in given.items()
        if value is not None
    }
