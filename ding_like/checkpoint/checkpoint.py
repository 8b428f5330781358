"""Checkpoint files: ours, and those that DI-engine wrote."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

from ding_like.checkpoint.migrations import upgrade_checkpoint
from ding_like.checkpoint.snapshot import Snapshot
from ding_like.checkpoint.tensor_files import check_stored_finite, read_tensors, stored_weights
from ding_like.config.common import Config
from ding_like.config.resolve import as_tree
from ding_like.config.section import Role
from ding_like.config.tree import LIVE_OBJECT, Tree, differences, flatten, merge, nest, plain, storable, under
from ding_like.data.replay.ring import RingBuffer
from ding_like.envs.games.spaces import rebuild_spaces
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.learn.trainable import saved_parts, step_of
from ding_like.policy.state import AgentState
from ding_like.utils.errors import DamagedFile, NonFiniteError, UsageError
from ding_like.utils.files import PathLike, check_version, fixed_path, user_path
from ding_like.version import __version__

FORMAT = "ding_like.checkpoint"
FORMAT_VERSION = 2

_ALWAYS_STORED = (
    *("algorithm", "cfg", "origin", "counters", "inputs", "eval_value"),
    *("observation_space", "action_space", "frames", "masked"),
)

# DI-engine's checkpoints do not name their algorithm, but each family has keys of its own.
_DING_FAMILIES = {
    "optimizer_q": ("SAC",),
    "optimizer_actor": ("DDPG", "TD3"),
    "target_model": ("C51", "DQN", "SQL"),
    "optimizer": ("A2C", "PG", "PPOF", "PPOOffPolicy"),
}


class EnvRecord(NamedTuple):
    """What a checkpoint keeps of an agent's envs, as plain data. Its keys are these names after ``env_``."""

    statistics: Tree | None = None  # what the wrappers have learned
    normalisers: Sequence[str] = ()  # the wrappers among those without which the policy cannot act
    edits: Tree = {"train": [], "eval": []}  # what `agent.envs` has changed
    module: str | None = None  # which registers the id, and is only ever named


@dataclass
class CheckpointMeta:
    """A checkpoint's metadata: where its agent came from, and what must be passed again to load it."""

    own_model: bool  # whether the user passed one
    own_env: bool
    run_id: str | None = None
    dataset: dict[str, Any] | None = None  # an offline agent's ``BoundDataset.dataset_ref``
    # The qualified names of the user's own classes. They are only ever compared, and never imported.
    policy_class: str | None = None
    agent_class: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)  # plain data that the layers above keep with the agent
    envs: Callable[[], EnvRecord] = EnvRecord  # a live agent's envs are asked each time that it is saved

    def to_stored(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name not in ("extra", "envs")}
        return self.extra | fields | {f"env_{name}": value for name, value in self.envs()._asdict().items()}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        extra = dict(stored)
        known = {name: extra.pop(name) for name in stored.keys() & cls.__dataclass_fields__.keys() - {"extra", "envs"}}
        record = {name: extra.pop(f"env_{name}") for name in EnvRecord._fields if f"env_{name}" in stored}
        return cls(**known, extra=extra, envs=partial(EnvRecord, **record))


def own_class_name(kind: Any) -> str | None:
    """The qualified name of a user's class or function, and None for one of ours."""
    return None if str(kind.__module__).startswith("ding_like.") else f"{kind.__module__}.{kind.__qualname__}"


def same_class(first: str | None, second: str | None) -> bool:
    """Of two results of ``own_class_name``. The module does not count, since a script's is ``__main__``."""
    return (first or "").rpartition(".")[2] == (second or "").rpartition(".")[2]


class Diverged(NonFiniteError):
    """Training diverged: a weight is NaN or infinite. The settings are at fault, and not the env."""


def check_finite(state: AgentState, non_finite_metrics: Sequence[str] = ()) -> None:
    if part := state.policy.non_finite_part():
        raise Diverged(
            f"Training diverged: {' and '.join([*non_finite_metrics[:1], part])} became NaN or infinite at "
            f"{state.policy.counters}, which no checkpoint holds. "
            "Try a lower learning rate, or cfg.env.norm_obs and cfg.env.norm_reward."
        )


def checkpoint_content(
    state: AgentState, meta: CheckpointMeta, eval_value: float | None = None, *, replay: bool = False
) -> dict[str, Any]:
    """What ``torch.save`` is to write. CONTRIBUTING.md has the keys. With ``replay``, the buffer is held too."""
    check_finite(state)
    content = state.policy.state_dict()
    description = {"algorithm": state.config.algorithm, "cfg": storable(as_tree(state.config))}
    description |= state.env_spaces.describe()
    description |= {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
    description |= {"origin": meta.to_stored(), "eval_value": eval_value}
    if taken := content.keys() & {*description, "snapshot", "replay"}:
        name = f"{type(state.policy).__name__}.{taken.pop()}"
        raise UsageError(f"{name} cannot be saved, since a checkpoint has that key already. Rename the attribute.")
    if replay and state.replay:
        content["replay"] = whole_replay(state.replay)
    return content | description


def whole_replay(replay: RingBuffer) -> dict[str, Any]:
    pieces = [{"ring": name, **piece} for name, ring in replay.rings().items() for piece in ring.pieces()]
    return {"state": replay.state_dict(), "pieces": pieces}


def _without_objects(tree: Tree) -> Tree:
    kept = {key: value for key, value in tree.items() if value != LIVE_OBJECT}
    return {key: _without_objects(value) if isinstance(value, dict) else value for key, value in kept.items()}


class Checkpoint:
    """A checkpoint that has been read from a path, or taken from the dict that ``torch.load`` gave.

    One of ours has today's format, whichever release wrote it.
    """

    def __init__(self, source: PathLike | Mapping[str, Any]) -> None:
        self.name = "The state dict" if isinstance(source, Mapping) else str(source)
        self.path = None if isinstance(source, Mapping) else fixed_path(source)
        self.content = source if isinstance(source, Mapping) else read_tensors(user_path(source))
        if not isinstance(self.content, Mapping) or not isinstance(self.content.get("model"), Mapping):
            raise UsageError(f"{self.name} is not an agent's checkpoint: it has no weights under the key 'model'.")
        self.is_ours = self.content.get("format") == FORMAT
        if self.is_ours:
            check_version(self.name, self.content.get("format_version"), FORMAT_VERSION)
            if missing := [key for key in _ALWAYS_STORED if key not in self.content]:
                raise DamagedFile(f"{self.name} is damaged: it lacks {missing[0]!r}.")
            plain(self.content["cfg"])  # refuses one that is nested too deep
            try:
                self.content = upgrade_checkpoint(self.content)
            except KeyError as error:
                raise DamagedFile(f"{self.name} is damaged: it lacks {error}.") from None
            check_stored_finite(self.name, self._always_finite_parts())

    def _always_finite_parts(self) -> dict[str, Any]:
        """The parts that are known to be finite without a look at the user's modules, which ``restore`` takes."""
        meta = self.meta
        keys = ["inputs"]
        if not meta.policy_class:
            keys += [key for key in self.content if key.startswith("optimizer")]
            if not (meta.own_model or self.object_keys):
                keys += ["model", "target_model"]
        return {key: self.content.get(key) for key in keys}

    @property
    def step(self) -> int:
        return step_of(self.content["counters"]) if self.is_ours else 0

    @property
    def algorithm(self) -> str:
        return self.content["algorithm"]

    @property
    def meta(self) -> CheckpointMeta:
        return CheckpointMeta.from_stored(self.content["origin"])

    @property
    def snapshot(self) -> Snapshot | None:
        return Snapshot.from_stored(self.content["snapshot"]) if "snapshot" in self.content else None

    @property
    def env_spaces(self) -> EnvSpaces:
        return rebuild_spaces(self.content)

    @property
    def object_keys(self) -> list[str]:
        """The cfg keys that held a module or a function, which no file stores."""
        return [key for key, value in flatten(self.content["cfg"]).items() if value == LIVE_OBJECT]

    @property
    def cfg(self) -> Tree:
        """The stored cfg, less the ``object_keys``."""
        return _without_objects(self.content["cfg"])

    def structural_cfg(self, schema: type[Config]) -> Tree:
        """The part of the stored cfg that says what the weights and statistics mean."""
        structural = schema.keys_with(Role.STRUCTURAL)
        return nest({key: value for key, value in flatten(self.cfg).items() if under(key, structural)})

    def changed_keys(self, config: Config) -> list[str]:
        """Where a cfg differs from the stored one. A key that only a user's subclass has counts as at its default."""
        defaults = storable(as_tree(type(config).parse({})))
        return differences(merge(defaults, self.content["cfg"]), storable(as_tree(config)))

    def check_algorithm(self, algorithm: str) -> None:
        families = (family for key, family in _DING_FAMILIES.items() if key in self.content)
        writers = (self.algorithm,) if self.is_ours else next(families, (algorithm,))
        if algorithm not in writers:
            raise UsageError(
                f"{self.name} is a checkpoint of {' or '.join(writers)}, not of {algorithm}. Load it with that "
                "algorithm's agent" + (", or with ding_like.load." if self.is_ours else ".")
            )

    def restore(self, state: AgentState, *, own_model: bool, counters: bool = True) -> None:
        """Put the stored state into ``state``, or change nothing and say what does not fit."""
        self._check_weights(state)
        check_stored_finite(self.name, stored_weights(saved_parts(state.policy), self.content))
        if self.is_ours:
            self._check_structural_keys(state, own_model)
            self._check_shared_weights(state)
            try:
                state.policy.load_state_dict({k: v for k, v in self.content.items() if counters or k != "counters"})
            except RuntimeError as error:  # of a network beside the model
                keys = " and ".join(self.object_keys) or "cfg and policy"
                raise UsageError(f"{self.name} needs the {keys} that it was trained with: {error}") from None
        else:  # DI-engine's optimiser states have another layout, and start afresh
            weights = self.content["model"]
            state.policy.load_state_dict({"model": weights, "target_model": self.content.get("target_model", weights)})

    def _check_structural_keys(self, state: AgentState, own_model: bool) -> None:
        structural = state.config.keys_with(Role.STRUCTURAL)
        stored = flatten(self.content["cfg"])
        wanted = flatten(storable(as_tree(state.config)))
        for key in self.changed_keys(state.config):
            if under(key, structural) and not (own_model and under(key, ("policy.model",))):
                raise UsageError(
                    f"{self.name} was trained with cfg key {key!r} = {stored.get(key)!r}, but the cfg has "
                    f"{wanted.get(key)!r}. Pass the cfg or model that it was trained with."
                )

    def _check_shared_weights(self, state: AgentState) -> None:
        """Of two names for one weight, the later would overwrite the earlier."""
        stored = self.content["model"]
        first_names: dict[Any, str] = {}
        for name, weight in state.policy.model.named_parameters(remove_duplicate=False):
            first = first_names.setdefault(weight, name)
            if first != name and {first, name} <= stored.keys() and not stored[first].equal(stored[name]):
                raise UsageError(
                    f"{self.name} has different weights for {first!r} and {name!r}, which are one in this model. "
                    "Pass a model with the layers that it was trained with as model=."
                )

    def _check_weights(self, state: AgentState) -> None:
        def shapes(weights: Mapping[str, Any]) -> dict[str, Any]:
            return {name: tuple(getattr(value, "shape", ())) for name, value in weights.items()}

        stored = shapes(self.content["model"])
        wanted = shapes(state.policy.model.state_dict())
        name = next((name for name in {**wanted, **stored} if stored.get(name) != wanted.get(name)), None)
        if name is None:
            return
        if not self.is_ours:
            fix = "Pass the cfg that DI-engine trained it with."
        elif self.meta.own_model:
            fix = "Pass the model that it was trained with as model=."
        elif self.object_keys:
            fix = f"Pass the {self.object_keys[0]} that it was trained with, or its whole model as model=."
        else:
            fix = "Use its env."
        raise UsageError(
            f"{self.name} does not fit the model: the weight {name!r} is {stored.get(name, 'missing')} there "
            f"and {wanted.get(name, 'missing')} in the model. {fix}"
        )
