"""An agent's envs for training and for evaluation, and what checkpoints keep of them."""

from typing import Any

import gymnasium as gym

from ding_like.checkpoint.checkpoint import CheckpointMeta
from ding_like.config.env_kwargs import decoded, import_path_in
from ding_like.config.tree import Tree
from ding_like.envs.control import EnvEdits
from ding_like.envs.factory import SHAPING_KEYS, EnvFactory
from ding_like.envs.registry import find_spec, registered_id
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.fit import check_env
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log
from ding_like.utils.seeding import seeded_construction


class AgentEnvs:
    """The factories of an agent's envs. Those of a loaded agent are made on first use, since acting needs no env.

    Args:
        cfg: ``cfg.env``, or at least its id, its arguments and the keys that shape what an env gives.
        env, eval_env: As the user passed them.
        factory: That of ``env``, if it has been made.
    """

    def __init__(
        self, cfg: Tree, env_spaces: EnvSpaces, env: Any, eval_env: Any, factory: EnvFactory | None = None
    ) -> None:
        self.env = env
        self.eval_env = eval_env
        self.train_edits = EnvEdits()
        self.eval_edits = EnvEdits()
        self.needs_users_env = env is not None and not is_id_of(env, cfg.get("env_id"))  # or the id is enough
        self._cfg = cfg
        self._env_spaces = env_spaces
        self._train = factory
        self._evaluation: EnvFactory | None = None
        self._stored_statistics: Tree | None = None  # until there is an env to take them
        self._stored_edits: Tree | None = None  # likewise
        self._stored_module: str | None = None  # which registers the id, and is only ever named
        self._tasks: dict[EnvFactory, EnvFactory | None] = {}

    @property
    def exist(self) -> bool:
        """An offline agent may have none."""
        return self._cfg.get("env_id") is not None or self.needs_users_env or self.eval_env is not None

    @property
    def train(self) -> EnvFactory:
        if self._train is None:
            self._train = self._train_factory()
            try:
                self._hand_over()
            except BaseException:
                self._train = None
                raise
        return self._train

    @property
    def evaluation(self) -> EnvFactory:
        if self.eval_env is None:
            return self.train
        if self._evaluation is None:
            factory = self.factory_for(self.eval_env, "eval_env")
            if self._train is not None:
                factory.follow(self._train)
            elif self._stored_statistics:
                factory.restore_statistics(self._stored_statistics)
            if self._train is None and self._stored_edits:
                self.eval_edits.restore(self._stored_edits["eval"], factory)
                _remark_on_edits({"eval": self._stored_edits["eval"]})
            self._evaluation = factory
        return self._evaluation

    def check(self) -> None:
        """Refuse now, and not when it is first needed, an env that was passed and does not fit."""
        _ = self.env is not None and self.train, self.eval_env is not None and self.evaluation

    def _train_factory(self) -> EnvFactory:
        env_id = self._cfg.get("env_id")
        if self.env is not None:
            return self.factory_for(self.env, "The env", stored_kwargs(self._cfg) if is_id_of(self.env, env_id) else {})
        if self.needs_users_env:
            raise UsageError("This agent was trained on an env of your own. Pass it again: load(path, env=...).")
        if lost := _unstored(self._stored_edits):
            raise UsageError(f"{lost} Pass an env that has that edit: load(path, env=...).")
        if env_id is None:
            raise UsageError("This agent has no env. Give it one with env_id= or env=, or with load(path, env=...).")
        # The part before a colon would be imported, and a file must not choose what is imported.
        module, _, env_id = env_id.rpartition(":")
        if (module := module or self._stored_module) and env_id not in gym.registry:
            raise UsageError(
                f"The run's env, {env_id}, is not registered. First import {module}, or whichever module registers it."
            )
        return self.factory_for(env_id, "The env", stored_kwargs(self._cfg))

    def factory_for(self, env: Any, name: str, kwargs: Tree | None = None) -> EnvFactory:
        """Of an env with the agent's wrappers and frame stack, which must have its spaces. ``name`` is for errors."""
        shared = {key: self._cfg[key] for key in (*SHAPING_KEYS, "step_timeout") if key in self._cfg}
        with seeded_construction(0):
            factory = EnvFactory(env, shared | {"kwargs": kwargs})
        check_env(self._env_spaces, factory.env_spaces, name)
        return factory

    def registered_task(self, factory: EnvFactory) -> EnvFactory | None:
        """That of ``gym.make(id)`` for an env's id, or None if a policy for that env could not act there."""
        if factory not in self._tasks:
            self._tasks[factory] = factory.unedited() if factory.is_plain else _plain_factory(factory)
        return self._tasks[factory]

    def take_edits_of(self, earlier: "AgentEnvs") -> None:
        """For an agent that has come to have another instance, as when it is built again from a function."""
        self.train_edits, self.eval_edits = earlier.train_edits, earlier.eval_edits
        if self.train_edits.made_any or self.eval_edits.made_any:
            self.train_edits.give_to(self.train)
            self.eval_edits.give_to(self._keeper_of_eval_edits)

    @property
    def _keeper_of_eval_edits(self) -> EnvFactory:
        """One env in two sets of wrappers must not get an edit twice."""
        return self.train if self.train.shares_instance_with(self.evaluation) else self.evaluation

    # What checkpoints keep.

    def to_stored(self) -> Tree:
        """The ``env_statistics``, ``env_edits`` and ``env_module`` of a checkpoint's metadata."""
        statistics = self._train.statistics.read() if self._train and self._train.statistics else None
        edits = {"train": self.train_edits.to_stored(), "eval": self.eval_edits.to_stored()}
        return {
            "env_statistics": statistics or self._stored_statistics,
            "env_edits": self._stored_edits or edits,
            "env_module": self._stored_module or (self._train and self._train.module),
        }

    def restore(self, stored: CheckpointMeta, *, edits: bool) -> None:
        """Statistics travel with the weights, and ``edits`` with the run."""
        self._stored_statistics = stored.env_statistics
        if edits:
            self._stored_module = stored.extra.get("env_module")
        if edits and any(stored.env_edits.values()):
            self._stored_edits = stored.env_edits
        if self._train is not None:
            self._hand_over()
        elif self._evaluation is not None and self._stored_statistics:
            self._evaluation.restore_statistics(self._stored_statistics)

    def _hand_over(self) -> None:
        train = self.train
        if self._stored_statistics:
            made_many = not train.is_instance
            train.restore_statistics(self._stored_statistics)
            if made_many and train.is_instance:
                self.take_edits_of(self)
        if self._evaluation is not None:
            self._evaluation.follow(train)
        if edits := self._stored_edits:
            if train.shares_instance_with(self.evaluation) and edits["train"] != edits["eval"]:
                raise UsageError(
                    "agent.envs has made the run's training envs differ from those that evaluate, so one instance "
                    "cannot be both. Pass a class or a function as env=, or an eval_env=."
                )
            self.train_edits.restore(edits["train"], train)
            self.eval_edits.restore(edits["eval"], self._keeper_of_eval_edits)
            _remark_on_edits(edits)
        self._stored_statistics = self._stored_edits = None


def _plain_factory(factory: EnvFactory) -> EnvFactory | None:
    env_id = registered_id(factory.spec)
    if env_id is None or (factory.statistics and factory.statistics.normalisers):
        return None
    shaping = {key: each for key, each in factory.shaping.items() if type(each) is not list}
    try:
        with seeded_construction(0):
            plain = EnvFactory(env_id, shaping)
    except Exception:  # as when its constructor needs an argument, or a licence
        return None
    ours, theirs = factory.env_spaces, plain.env_spaces
    return plain if (ours.summary(), ours.action_space) == (theirs.summary(), theirs.action_space) else None


def _remark_on_edits(edits: Tree) -> None:
    if any(edits.values()):
        log.info("The envs have the run's edits through agent.envs again.")
    if lost := _unstored(edits):
        log.warning(f"{lost} Make that edit again, unless your env has it.")


def _unstored(edits: Tree | None) -> str | None:
    lost = (each for purpose in (edits or {}).values() for each in purpose if each["arguments"] is None)
    return next((f"The run made agent.envs.{e['verb']}({e['name']!r}), which no file can hold." for e in lost), None)


def is_id_of(env: Any, env_id: str | None) -> bool:
    """Whether ``env`` is a way to write ``env_id``."""
    return isinstance(env, str) and env_id in (env, find_spec(env).id)


def stored_kwargs(env_cfg: Tree) -> Tree | None:
    """The ``kwargs`` of a ``cfg.env`` that came from a checkpoint, and so must not choose what is imported."""
    if name := import_path_in(decoded(env_cfg.get("kwargs"))):
        raise UsageError(
            f"The stored cfg.env.kwargs name {name!r}, which the env might import. "
            "If you trust it, make the env yourself: load(path, env=lambda: gym.make(...))."
        )
    return env_cfg.get("kwargs")
