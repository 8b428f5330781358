"""Builds an agent's components from its constructor's arguments."""

import functools
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from torch import nn

from ding_like.agent.pretrained import Pretrained, is_offline, refuse_fine_tuning_keys
from ding_like.agent.registry import Algorithm
from ding_like.agent.stop_values import DefaultStopValue, record_stop_value, remark_on_stated, stop_value_for
from ding_like.checkpoint.checkpoint import Checkpoint, CheckpointMeta, own_class_name
from ding_like.config.common import Config, EnvConfig, ImageInput
from ding_like.config.env_kwargs import decoded, import_path_in
from ding_like.config.resolve import as_tree, choose_preset, default_exp_name, read, resolve, why_no_preset
from ding_like.config.section import Role
from ding_like.config.tasks import Task
from ding_like.config.tree import ConfigError, Tree, at, flatten, merge, nest, under
from ding_like.data.datasets.action_variety import action_variety
from ding_like.data.datasets.dataset import Dataset
from ding_like.envs.control import EnvEdits
from ding_like.envs.envpool import check_pool
from ding_like.envs.factory import EnvFactory
from ding_like.envs.goals import has_goals, open_goal_functions
from ding_like.envs.registry import find_spec
from ding_like.envs.spaces.column_names import ColumnNames
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.fit import check_env, check_weights
from ding_like.policy.common.recurrence import is_recurrent
from ding_like.policy.state import AgentState
from ding_like.training.callbacks import Callback
from ding_like.training.loops import LoopOptions
from ding_like.utils.arguments import given, whole
from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.files import PathLike, working_directory
from ding_like.utils.log import log
from ding_like.utils.seeding import seed_process

PRESETS_KEY = "presets"  # in a checkpoint's metadata: a checksum of the presets with which its run began


@dataclass(frozen=True)
class AgentArgs:
    """The arguments of an agent's constructor, as they were passed."""

    env_id: str | None = None
    env: Any = None
    seed: int | None = None
    exp_name: PathLike | None = None
    model: Any = None
    cfg: PathLike | Mapping[str, Any] | None = None
    policy_state_dict: PathLike | Mapping[str, Any] | None = None
    eval_env: Any = None
    dataset: Any = None


@dataclass
class AgentComponents:
    """Everything that an agent consists of: its state, its checkpoints' metadata, and its envs."""

    state: AgentState
    meta: CheckpointMeta
    settings: str  # where the cfg's defaults came from, for the log
    start: Path  # the working directory when the agent was made, from which a relative ``exp_name`` counts
    checkpoint_path: Path | None  # of the file that gave the first weights
    env: Any = field(default=None, repr=False)  # as the user passed it
    eval_env: Any = field(default=None, repr=False)
    # Until its weights change, the agent can be built again: what it was built from, and the cfg that this gave.
    built_from: "tuple[AgentBuilder, Tree] | None" = None
    # What a layer above adds to every `train` and `resume` call.
    make_callbacks: Callable[[AgentState], list[Callback]] | None = None
    loop_options: LoopOptions = field(default_factory=LoopOptions)
    # What `agent.envs` has changed.
    train_edits: EnvEdits = field(default_factory=EnvEdits)
    eval_edits: EnvEdits = field(default_factory=EnvEdits)

    @functools.cached_property
    def env_factory(self) -> EnvFactory:
        """Of the envs that collect. After loading it is made on first use, since acting needs no env."""
        cfg = self.state.config.env
        if self.env is not None:
            kwargs = stored_kwargs(cfg) if is_id_of(self.env, cfg.env_id) else None
            return self.adopt_statistics(self.factory_for(self.env, "The env", kwargs))
        if self.meta.own_env:
            raise UsageError("This agent was trained on an env of your own. Pass it again: load(path, env=...).")
        if cfg.env_id is None:
            raise UsageError("This agent has no env. Give it one with env_id= or env=, or with load(path, env=...).")
        # The part before a colon would be imported, and a file must not choose what is imported.
        return self.adopt_statistics(self.factory_for(cfg.env_id.rpartition(":")[2], "The env", stored_kwargs(cfg)))

    @functools.cached_property
    def eval_env_factory(self) -> EnvFactory:
        if self.eval_env is None:
            return self.env_factory
        return self.as_eval_factory(factory_like(self.state.config.env, self.eval_env))

    def as_eval_factory(self, factory: EnvFactory) -> EnvFactory:
        """That of ``eval_env``, checked, and with the statistics of the training env's wrappers."""
        self.fitting(factory, "eval_env")
        if self.env is not None or "env_factory" in vars(self):
            factory.follow(self.env_factory)
        elif isinstance(self.meta.env_statistics, dict):
            factory.restore_statistics(self.meta.env_statistics)
        return factory

    def adopt_statistics(self, factory: EnvFactory) -> EnvFactory:
        """Give the training env's wrappers any stored statistics, and let checkpoints hold theirs from now on."""
        if isinstance(self.meta.env_statistics, dict):
            factory.restore_statistics(self.meta.env_statistics)
        self.meta.env_statistics = factory.statistics.read if factory.statistics else None
        return factory

    def factory_for(self, env: Any, name: str, kwargs: Tree | None = None) -> EnvFactory:
        """Of another env, which must have the agent's spaces. ``name`` is for the error."""
        return self.fitting(factory_like(self.state.config.env, env, kwargs), name)

    def fitting(self, factory: EnvFactory, name: str) -> EnvFactory:
        """``factory``, if its env has the agent's spaces."""
        check_env(self.state.env_spaces, factory.env_spaces, name)
        return factory

    def checked(self) -> Self:
        """Refuse now, and not when it is first needed, an env that was passed and does not fit."""
        if self.env is not None:
            _ = self.env_factory
        if self.eval_env is not None:
            _ = self.eval_env_factory
        return self


class AgentBuilder:
    """Reads a constructor's arguments, and builds the components once the env or its spaces are known."""

    def __init__(self, algorithm: type[Algorithm], args: AgentArgs, start: Path | None = None) -> None:
        self.start = start or working_directory()  # before any env is made, which may change it
        if not hasattr(algorithm, "policy_class"):
            raise UsageTypeError(f"{algorithm.__name__} has no policy_class. Use an agent such as ding_like.PPOF.")
        if not isinstance(args.env_id, str | None):
            raise UsageTypeError(f"env_id must be a string, not {type(args.env_id).__name__}. Pass an env as env=.")
        self.algorithm = algorithm
        self.args = args
        schema = algorithm.config_class
        overrides: Tree = {} if args.exp_name is None else {"exp_name": args.exp_name}
        if given(args.seed):
            overrides["seed"] = whole("seed", args.seed, least=0)
        self.user_cfg = merge(read(schema, args.cfg), read(schema, overrides))
        self.checkpoint = None if args.policy_state_dict is None else Checkpoint(args.policy_state_dict)
        self.checkpoint_path = self.checkpoint.path if self.checkpoint else None
        self.pretrained: Pretrained | None = None
        if self.checkpoint and is_offline(self.checkpoint) and not algorithm.is_offline():
            self.pretrained = Pretrained(self.checkpoint, schema, self.user_cfg, has_model=args.model is not None)
            self.user_cfg = merge(self.pretrained.input_cfg, self.user_cfg)
            self.checkpoint = None  # the agent is otherwise a new one
        elif self.checkpoint:
            self.checkpoint.check_algorithm(schema.algorithm)

        self.env_cfg = self.user_cfg.get("env", {})  # what is known of cfg.env before there is an env
        if self.checkpoint and self.checkpoint.is_ours:
            stored = self.checkpoint.cfg["env"]
            self.env_cfg = {key: stored[key] for key in ("frame_stack", "action_mask")} | self.env_cfg
        # An id, an env, or None if the arguments name neither.
        self.env = (args.env_id or self.env_cfg.get("env_id")) if args.env is None else args.env
        if self.checkpoint and self.checkpoint.is_ours and "kwargs" not in self.env_cfg:
            stored = self.checkpoint.cfg["env"]
            if stored.get("kwargs") and is_id_of(self.env, stored["env_id"]):
                self.env_cfg = self.env_cfg | {"kwargs": stored_kwargs(EnvConfig.parse(stored))}

    def with_cfg(self, tree: Tree) -> "AgentBuilder":
        """A builder whose cfg has keys that beat both this one's cfg and its arguments."""
        args = replace(self.args, cfg=merge(self.user_cfg, tree), seed=None, exp_name=None)
        if self.checkpoint_path:
            args = replace(args, policy_state_dict=self.checkpoint_path)
        if env_id := at(tree, "env.env_id"):
            args = replace(args, env_id=env_id, env=None)
        return AgentBuilder(self.algorithm, args, self.start)

    def env_factory(self) -> EnvFactory:
        if self.env is None:
            raise UsageError("Say which env to use: pass env_id=, env=, or a cfg with env.env_id.")
        return EnvFactory(self.env, self.env_cfg)

    def build(self, env: EnvFactory | EnvSpaces, name: str, data: Dataset | None = None) -> AgentComponents:
        """For an env or, without one, for its spaces. ``name`` is the task's part of the default ``exp_name``."""
        policy_class = self.algorithm.policy_for(task_of(env))
        encoder = at(self.user_cfg, "policy.model.encoder")
        has_own_networks = self.args.model is not None or encoder is not None or bool(own_class_name(policy_class))
        task = replace(task_of(env, self._image_input(env, has_own_networks)), has_own_networks=has_own_networks)
        if data is not None and task.has_continuous_actions:
            task = replace(task, action_variety=action_variety(data))
        uses_memory = bool(at(self.user_cfg, "policy.model.memory")) or is_recurrent(self.args.model)
        task = replace(task, uses_memory=uses_memory, uses_hindsight=self._uses_hindsight(env))
        task = replace(task, fine_tunes=self.pretrained is not None)
        settings, config = self._resolve_cfg(env, task, name)
        env_spaces = env.env_spaces if isinstance(env, EnvFactory) else env
        if self.pretrained:
            actor = {"policy": {"fine_tuning": {"actor": self.pretrained.actor(env_spaces, config)}}}
            config = type(config).parse(merge(as_tree(config), actor))
            settings += f", {self.pretrained.describe(config)}"
        elif not self.checkpoint:
            refuse_fine_tuning_keys(config)
        names = self._column_names(data)
        env_spaces = replace(env_spaces, column_names=names)
        if names and names.words and isinstance(env, EnvFactory):
            log.warning(
                f"The env's options are taken to be the table's words in this order: {names.words}. "
                "If the env has another, load the table with that as columns['words'], and learn from it again."
            )
        stated = at(self.user_cfg, "policy.hindsight") or {}
        if stated.keys() == {"share"} and not config.policy.uses_hindsight:
            raise ConfigError("cfg key 'policy.hindsight.share' needs a 'policy.hindsight.strategy', such as 'future'.")
        eval_factory = None if self.args.eval_env is None else factory_like(config.env, self.args.eval_env)
        default = self._default_stop_value(env, eval_factory, task)
        if default:
            config = with_stop_value(config, default.value)

        seed_process(config.seed)
        model = self.args.model
        state = AgentState(policy_class, config, env_spaces, model)
        encoder = getattr(config.policy.model, "encoder", None)
        if encoder is not None and not any(module is encoder for module in state.policy.model.modules()):
            log.warning("The model does not hold cfg.policy.model.encoder, which only ding_like's models take up.")
        if self.checkpoint:
            restore(self.checkpoint, state, own_model=model is not None)
        if self.pretrained:
            self.pretrained.restore(state)

        own_env = None if isinstance(self.env, str) else self.env
        meta = CheckpointMeta(own_model=model is not None, own_env=own_env is not None)
        name_classes(meta, self.algorithm, state)
        record_stop_value(meta, default)
        meta.extra[PRESETS_KEY] = zlib.crc32(repr(self.algorithm.presets).encode())
        path = self.checkpoint_path
        built_from = self, as_tree(config)
        components = AgentComponents(state, meta, settings, self.start, path, own_env, self.args.eval_env, built_from)
        if isinstance(env, EnvFactory):
            if self.checkpoint and self.checkpoint.is_ours:
                meta.env_statistics = self.checkpoint.meta.env_statistics
            components.env_factory = components.adopt_statistics(env)
        if eval_factory:
            components.eval_env_factory = components.as_eval_factory(eval_factory)
        return components.checked()

    def _column_names(self, data: Dataset | None) -> ColumnNames | None:
        """Those of the table that the agent is to learn from, or that its first weights have learned from."""
        checkpoint = self.pretrained.checkpoint if self.pretrained else self.checkpoint
        learned = checkpoint.env_spaces.column_names if checkpoint and checkpoint.is_ours else None
        new = None if data is None else data.column_names
        if learned and new:
            learned.check_same(new)
        return new or learned

    def _image_input(self, env: EnvFactory | EnvSpaces, has_own_networks: bool) -> ImageInput:
        """The user's or the checkpoint's. It is guessed only with a preset, and only for networks of ours."""
        if stated := at(self.user_cfg, "env.image_input"):
            return stated
        if self.checkpoint:
            return self.checkpoint.cfg["env"].get("image_input", "pixels") if self.checkpoint.is_ours else "pixels"
        if has_own_networks or self.algorithm.is_offline() or why_no_preset(self.user_cfg):
            return "pixels"
        if not isinstance(env, EnvFactory) or env.image_input == "pixels":
            return "pixels"
        cnn_keys = ("policy.model.encoder_hidden_size_list", "policy.model.impala_cnn_encoder")
        guess = "raw" if any(at(self.user_cfg, key) for key in cnn_keys) else env.image_input
        log.info(
            f"The images of {env.name} hold small codes, so cfg.env.image_input is {guess!r}. "
            "If they are pixels after all, set it to 'pixels'."
        )
        return guess

    def _uses_hindsight(self, env: EnvFactory | EnvSpaces) -> bool:
        """Whether the preset is that of hindsight. If the user has asked for it, an env that cannot have it raises."""
        if not isinstance(env, EnvFactory) or "policy.hindsight" not in self.algorithm.config_class.paths():
            return False
        stated = at(self.user_cfg, "policy.hindsight") or {}
        has_preset = not why_no_preset(self.user_cfg, ding_checkpoint=bool(self.checkpoint))
        if not stated.get("strategy", has_preset and (bool(stated) or has_goals(env.frame_space))):
            return False
        try:
            with open_goal_functions(env.for_trial()):
                return True
        except UsageError as error:
            if stated:
                raise
            log.warning(f"{error} The agent learns without it.")
            return False

    def _default_stop_value(
        self, env: EnvFactory | EnvSpaces, eval_factory: EnvFactory | None, task: Task
    ) -> DefaultStopValue | None:
        """The stop value for the env that evaluates, or None if the user has stated one."""
        from_env = env.settings if isinstance(env, EnvFactory) else {}
        stated = (from_env | self.user_cfg.get("env", {})).get("stop_value")
        if stated is not None:
            if isinstance(evaluated := eval_factory or env, EnvFactory):
                remark_on_stated(stated, evaluated, self.algorithm.presets, task)
            return None
        checkpoint = self.checkpoint
        uses_preset = not why_no_preset(self.user_cfg, ding_checkpoint=checkpoint is not None)
        if checkpoint and checkpoint.is_ours and self.user_cfg.get("preset") is None:
            stored = DefaultStopValue.of(checkpoint, self.algorithm.presets, task)
            is_inherited = "stop_value" not in self.user_cfg.get("env", {})
            if stored is None and is_inherited and checkpoint.cfg["env"]["env_id"] == task.env_id:
                return None
            uses_preset = stored.uses_preset if stored else checkpoint.cfg.get("preset") is not False
        presets = self.algorithm.presets if uses_preset else None
        own = math.inf
        if isinstance(env, EnvFactory):
            own = stop_value_for(env, self.env, presets, task, quiet=eval_factory is not None)
        value = stop_value_for(eval_factory, self.args.eval_env, presets, task) if eval_factory else own
        return DefaultStopValue(value, own, uses_preset)

    def _resolve_cfg(self, env: EnvFactory | EnvSpaces, task: Task, name: str) -> tuple[str, Config]:
        """A phrase that says where the defaults came from, and the whole cfg."""
        schema = self.algorithm.config_class
        settings, defaults = self._defaults(task)
        if isinstance(self.env, str):
            name = self.env.rpartition(":")[2]
        exp_name = self.user_cfg.get("exp_name") or default_exp_name(name, schema.algorithm)
        user_cfg = merge(self.user_cfg, {"exp_name": exp_name})
        if kwargs := self.env_cfg.get("kwargs"):
            user_cfg = merge(user_cfg, {"env": {"kwargs": kwargs}})
        if not isinstance(env, EnvFactory):
            if kwargs:
                raise ConfigError("cfg.env.kwargs go to gym.make, but this agent has no env to make. Give env_id=.")
            return settings, resolve(schema, merge(defaults, user_cfg), task)
        from_env = {key: value for key, value in env.settings.items() if f"env.{key}" not in schema.always_idle}
        if env.device and env.device != "cpu" and at(user_cfg, "policy.cuda") is None:
            defaults = merge(defaults, {"policy": {"device": env.device}})  # so that no step is copied
        config = resolve(schema, merge(defaults, {"env": from_env}, user_cfg, {"env": env.shaping}), task)
        if config.env.backend == "envpool":
            if kwargs:
                raise ConfigError("cfg.env.backend='envpool' cannot take cfg.env.kwargs. Leave one of them out.")
            check_pool(env)
        return settings, config

    def _defaults(self, task: Task) -> tuple[str, Tree]:
        """What lies under the user's cfg: the preset or, for stored weights, the cfg that they were trained with."""
        schema = self.algorithm.config_class
        checkpoint = self.checkpoint
        if checkpoint is None or not checkpoint.is_ours:
            return choose_preset(self.algorithm.presets, self.user_cfg, task, ding_checkpoint=checkpoint is not None)
        if self.user_cfg.get("preset") is None:
            settings = "the checkpoint's cfg"
            stored = checkpoint.cfg
        else:
            settings, preset = choose_preset(self.algorithm.presets, self.user_cfg, task)
            stored = merge(preset, checkpoint.structural_cfg(schema))
        dropped = schema.keys_with(Role.NOT_INHERITED, Role.DEVICE)
        if checkpoint.cfg["env"]["env_id"] != task.env_id:
            dropped += ("env.stop_value",)
        known = set(schema.paths())  # the checkpoint may be of a policy with further keys
        kept = {key: value for key, value in flatten(stored).items() if key in known and not under(key, dropped)}
        return settings, nest(kept)


def factory_like(cfg: EnvConfig, env: Any, kwargs: Tree | None = None) -> EnvFactory:
    """A factory of ``env`` with the wrappers and the frame stack of ``cfg``. An id is made with ``kwargs``."""
    return EnvFactory(env, {"kwargs": kwargs} | {key: getattr(cfg, key) for key in cfg.keys_with(Role.ENV_OUTPUT)})


def is_id_of(env: Any, env_id: str | None) -> bool:
    """Whether ``env`` is a way to write ``env_id``."""
    return isinstance(env, str) and env_id in (env, find_spec(env).id)


def stored_kwargs(cfg: EnvConfig) -> Tree | None:
    """``cfg.kwargs``, which came from a checkpoint and so must not choose what is imported."""
    if name := import_path_in(decoded(cfg.kwargs)):
        raise UsageError(
            f"The stored cfg.env.kwargs name {name!r}, which the env might import. "
            "If you trust it, make the env yourself: load(path, env=lambda: gym.make(...))."
        )
    return cfg.kwargs


def with_stop_value(config: Config, value: float) -> Config:
    return config.model_copy(update={"env": config.env.model_copy(update={"stop_value": value})})


def task_of(env: EnvFactory | EnvSpaces, image_input: ImageInput = "pixels") -> Task:
    env_spaces = env.env_spaces if isinstance(env, EnvFactory) else env
    actions = env_spaces.actions
    obs_shape = env_spaces.observations.input_shape(image_input)
    task = Task(None, obs_shape, actions.kind, actions.model_shape, bounded=actions.bounded, image_input=image_input)
    if (unflattened := env_spaces.observations.input_shape(image_input, flatten_obs=False)) != obs_shape:
        task = replace(task, unflattened_obs_shape=unflattened)
    if isinstance(env, EnvSpaces):
        return task
    task = replace(task, num_envs=env.size or 1)
    return replace(task, env_id=env.env_id, reward_threshold=env.reward_threshold, is_atari=env.is_atari)


def name_classes(meta: CheckpointMeta, algorithm: type[Algorithm], state: AgentState) -> None:
    meta.policy_class = own_class_name(type(state.policy))
    meta.agent_class = own_class_name(algorithm)


def restore(checkpoint: Checkpoint, state: AgentState, *, own_model: bool, counters: bool = True) -> None:
    """Put a checkpoint into a state that was built apart from it, if its spaces fit."""
    if checkpoint.is_ours:
        check_weights(state.env_spaces, checkpoint.env_spaces, checkpoint.name, state.config.env)
    checkpoint.restore(state, own_model=own_model, counters=counters)


def with_cfg(state: AgentState, tree: Tree, model: nn.Module | None) -> AgentState:
    """A new, untrained state for the same spaces, with changes to the cfg."""
    config = type(state.config).parse(merge(as_tree(state.config), tree))
    return AgentState(type(state.policy), config, state.env_spaces, model)
