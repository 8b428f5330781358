"""Checkpoint files: ours, and those that DI-engine wrote."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ding_like.checkpoint.tensor_files import read_tensors
from ding_like.config.common import Config
from ding_like.config.resolve import as_tree
from ding_like.config.tree import LIVE_OBJECT, Tree, differences, flatten, merge, nest, plain, storable, under
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.learn.trainable import Counters, step_of
from ding_like.policy.state import AgentState
from ding_like.utils.errors import NonFiniteError, UsageError
from ding_like.utils.files import PathLike, check_version, user_path
from ding_like.version import __version__

FORMAT, FORMAT_VERSION = "ding_like.checkpoint", 1

_ALWAYS_STORED = (
    *("algorithm", "cfg", "origin", "counters", "inputs", "eval_value"),
    *("observation_space", "action_space", "frames", "masked"),
)

# The cfg keys that say what stored weights and statistics mean.
MEANING = (
    *("policy.model", "policy.action_space", "policy.learn.value_norm", "policy.learn.log_space"),
    *(
        "policy.learn.baseline",
        "policy.learn.debias",
        "policy.dynamics",
        "env.norm_obs",
        "env.norm_reward",
        "env.act_scale",
    ),
)

# DI-engine's checkpoints do not name their algorithm, but each family has keys of its own.
_DING_FAMILIES = {
    "optimizer_q": ("SAC",),
    "optimizer_actor": ("DDPG", "TD3"),
    "target_model": ("C51", "DQN", "SQL"),
    "optimizer": ("A2C", "PG", "PPOF", "PPOOffPolicy"),
}


@dataclass
class CheckpointMeta:
    """What a checkpoint must know beyond the policy and its cfg."""

    own_model: bool  # whether the user must pass it again
    own_env: bool
    run_id: str | None = None
    dataset: dict[str, Any] | None = None  # what finds an offline agent's data again
    rules: bool = False  # whether a Trainer's reward_fn or done_fn shapes what it imagines
    definition: dict[str, Any] | None = None  # of an agent that ding_like.spec has made


def check_state(core: AgentState) -> None:
    policy = core.policy
    if name := policy.unusable_part():
        raise diverged(name, policy.counters)


class Diverged(NonFiniteError):
    """The settings are at fault, and not the env."""


def diverged(what: str, counters: Counters) -> Diverged:
    return Diverged(
        f"Training diverged: {what} became NaN or infinite at {counters}, which no checkpoint holds. "
        "Try a lower learning rate, or cfg.env.norm_obs and cfg.env.norm_reward."
    )


def checkpoint_content(core: AgentState, origin: CheckpointMeta, eval_value: float | None = None) -> dict[str, Any]:
    check_state(core)
    return {
        **core.policy.state_dict(),
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "algorithm": core.config.algorithm,
        "cfg": storable(as_tree(core.config)),
        **core.env_spaces.describe(),
        "origin": vars(origin),
        "eval_value": eval_value,
    }


class Checkpoint:
    """Read from a path, or taken from the dict that ``torch.load`` gave."""

    def __init__(self, source: PathLike | Mapping[str, Any]) -> None:
        self.name = "The state dict" if isinstance(source, Mapping) else str(source)
        self.content = source if isinstance(source, Mapping) else read_tensors(user_path(source))
        if not isinstance(self.content, Mapping) or not isinstance(self.content.get("model"), Mapping):
            raise UsageError(f"{self.name} is not an agent's checkpoint: it has no weights under the key 'model'.")
        self.is_ours = self.content.get("format") == FORMAT
        if self.is_ours:
            check_version(self.name, self.content.get("format_version"), FORMAT_VERSION)
            if missing := [key for key in _ALWAYS_STORED if key not in self.content]:
                raise UsageError(f"{self.name} is damaged: it lacks {missing[0]!r}.")
            plain(self.content["cfg"])  # refuses one that is nested too deep

    @property
    def step(self) -> int:
        return step_of(self.content["counters"]) if self.is_ours else 0

    @property
    def origin(self) -> CheckpointMeta:
        stored, live = self.content["origin"], [k for k, v in flatten(self.content["cfg"]).items() if v == LIVE_OBJECT]
        own_model = stored["own_model"] or any(key.startswith("policy.") for key in live)
        return CheckpointMeta(
            **stored | {"own_model": own_model, "own_env": stored["own_env"] or "env.env_wrapper" in live}
        )

    @property
    def cfg(self) -> Tree:
        """The stored cfg, less the keys that held objects."""
        return nest({key: value for key, value in flatten(self.content["cfg"]).items() if value != LIVE_OBJECT})

    def changed_keys(self, config: Config) -> list[str]:
        """Where a cfg differs from the stored one. A key that is newer than the file had its default."""
        defaults = storable(as_tree(type(config).parse({})))
        return differences(merge(defaults, self.content["cfg"]), storable(as_tree(config)))

    @property
    def meaning(self) -> Tree:
        return nest({key: value for key, value in flatten(self.cfg).items() if under(key, MEANING)})

    @property
    def env_spaces(self) -> EnvSpaces:
        return EnvSpaces.rebuild(self.content)

    def check_algorithm(self, algorithm: str) -> None:
        families = (family for key, family in _DING_FAMILIES.items() if key in self.content)
        writers = (self.content["algorithm"],) if self.is_ours else next(families, (algorithm,))
        if algorithm not in writers:
            raise UsageError(
                f"{self.name} is a checkpoint of {' or '.join(writers)}, not of {algorithm}. Load it with that "
                "algorithm's agent" + (", or with ding_like.load." if self.is_ours else ".")
            )

    def restore(self, core: AgentState, *, own_model: bool, counters: bool = True) -> None:
        """Put the stored state into ``core``, or change nothing and say what does not fit."""
        self._check_weights(core)
        if self.is_ours:
            self._check_meaning(core, own_model)
            core.policy.load_state_dict({k: v for k, v in self.content.items() if counters or k != "counters"})
        else:  # DI-engine's optimiser states have another layout, and start afresh
            weights = self.content["model"]
            core.policy.load_state_dict({"model": weights, "target_model": self.content.get("target_model", weights)})

    def _check_meaning(self, core: AgentState, own_model: bool) -> None:
        stored, wanted = self.content["cfg"], storable(as_tree(core.config))
        for key in self.changed_keys(core.config):
            if under(key, MEANING) and not (own_model and under(key, ("policy.model",))):
                was = flatten(stored).get(key)
                raise UsageError(
                    f"{self.name} was trained with cfg key {key!r} = {was!r}, but the cfg has "
                    f"{flatten(wanted).get(key)!r}. Pass the cfg or model that it was trained with."
                )

    def _check_weights(self, core: AgentState) -> None:
        def shapes(weights: Mapping[str, Any]) -> dict[str, Any]:
            return {name: tuple(getattr(value, "shape", ())) for name, value in weights.items()}

        stored, wanted = shapes(self.content["model"]), shapes(core.policy.model.state_dict())
        if name := next((name for name in {**wanted, **stored} if stored.get(name) != wanted.get(name)), None):
            if self.is_ours:
                fix = "Pass the model that it was trained with as model=." if self.origin.own_model else "Use its env."
            else:
                fix = "Pass the cfg that DI-engine trained it with."
            raise UsageError(
                f"{self.name} does not fit the model: the weight {name!r} is {stored.get(name, 'missing')} there "
                f"and {wanted.get(name, 'missing')} in the model. {fix}"
            )
