"""Everything that an agent is made of, and how it is put together from arguments or from a checkpoint."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, Self

from torch import nn

from ding_like.checkpoint.checkpoint import Checkpoint, CheckpointMeta
from ding_like.checkpoint.replay_files import restore_whole
from ding_like.config.common import Config
from ding_like.config.resolve import as_tree, check_actions, choose_preset, default_exp_name, read, resolve
from ding_like.config.tasks import Task
from ding_like.config.tree import Tree, at, flatten, merge, nest, under
from ding_like.data.datasets.action_variety import action_variety
from ding_like.data.datasets.dataset import Dataset
from ding_like.envs.envpool import pool_arguments
from ding_like.envs.factory import SHAPING_KEYS, EnvFactory
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.policy.base.policy import Policy
from ding_like.policy.state import AgentState
from ding_like.utils.arguments import given, whole
from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.seeding import seed_process

# Where a checkpoint's cfg stands in for the preset, these still come from the new agent's env and arguments.
_NOT_INHERITED = (
    *("exp_name", "seed", "preset", "policy.cuda", "policy.device"),
    *("policy.model.obs_shape", "policy.model.action_shape", "env.backend"),
)


@dataclass
class AgentComponents:
    core: AgentState
    origin: CheckpointMeta
    settings: str  # where the cfg's defaults came from, for the log
    env: Any = field(default=None, repr=False)  # as the user passed it
    eval_env: Any = field(default=None, repr=False)
    birth: "tuple[AgentArgs, Tree] | None" = None  # until its weights change: what it was made from, and its first cfg

    @functools.cached_property
    def source(self) -> EnvFactory:
        """Made on first use after loading, since acting needs no env."""
        cfg = self.core.config.env
        if self.env is None and self.origin.own_env:
            raise UsageError("This agent was trained on an env of your own. Pass it again: load(path, env=...).")
        if self.env is None and cfg.env_id is None:
            raise UsageError("This agent has no env. Give it one with env_id= or env=, or with load(path, env=...).")
        # The part before a colon would be imported, and a file must not choose what is imported.
        return self.fitting(str(cfg.env_id).rpartition(":")[2] if self.env is None else self.env, "The env")

    @functools.cached_property
    def judge(self) -> EnvFactory:
        """The envs that evaluate."""
        return self.source if self.eval_env is None else self.fitting(self.eval_env, "eval_env")

    def fitting(self, env: Any, name: str) -> EnvFactory:
        source = EnvFactory(env, {key: getattr(self.core.config.env, key) for key in SHAPING_KEYS})
        _check_fit(self.core, source.env_spaces, name, masks=True)
        return source

    def checked(self) -> Self:
        """An env that was passed and does not fit is refused now, and not when it is first needed."""
        if self.env is not None:
            _ = self.source
        if self.eval_env is not None:
            _ = self.judge
        return self


def task_of(source: EnvFactory | EnvSpaces) -> Task:
    env_spaces = source.env_spaces if isinstance(source, EnvFactory) else source
    actions = env_spaces.actions
    task = Task(None, env_spaces.observations.model_shape, actions.kind, actions.model_shape, bounded=actions.bounded)
    if isinstance(source, EnvSpaces):
        return task
    return replace(task, env_id=source.env_id, reward_threshold=source.reward_threshold, is_atari=source.is_atari)


class AgentArgs:
    """The constructor's arguments, read. ``env`` is an id, an env, or None if they name neither."""

    def __init__(self, schema: type[Config], arguments: dict[str, Any]) -> None:
        self.arguments, env_id, env = arguments, arguments["env_id"], arguments["env"]
        if not isinstance(env_id, str | None):
            raise UsageTypeError(f"env_id must be a string, not {type(env_id).__name__}. Pass an env as env=.")
        overrides = {"exp_name": arguments["exp_name"]} if arguments["exp_name"] is not None else {}
        if given(arguments["seed"]):
            overrides["seed"] = whole("seed", arguments["seed"], least=0)
        self.schema, self.model, self.eval_env = schema, arguments["model"], arguments.get("eval_env")
        self.user = merge(read(schema, arguments["cfg"]), read(schema, overrides))
        stored = arguments["policy_state_dict"]
        self.checkpoint = checkpoint = None if stored is None else Checkpoint(stored)
        if checkpoint:
            checkpoint.check_algorithm(schema.algorithm)

        self.stated = self.user.get("env", {})  # what is known of cfg.env before there is an env
        if checkpoint and checkpoint.is_ours:
            self.stated = {key: checkpoint.cfg["env"][key] for key in ("frame_stack", "action_mask")} | self.stated
        self.env = (env_id or self.stated.get("env_id")) if env is None else env

    def changed(self, tree: Tree) -> "AgentArgs":
        """With keys that beat both the cfg and the arguments."""
        cfg, env_id = merge(self.user, tree), at(tree, "env.env_id")
        own = {"env_id": env_id, "env": None} if env_id else {}
        return AgentArgs(self.schema, self.arguments | own | {"cfg": cfg, "seed": None, "exp_name": None})

    def source(self) -> EnvFactory:
        if self.env is None:
            raise UsageError("Say which env to use: pass env_id=, env=, or a cfg with env.env_id.")
        return EnvFactory(self.env, self.stated)


def assemble(
    request: AgentArgs,
    policy_class: type[Policy],
    source: EnvFactory | EnvSpaces,
    name: str,
    data: Dataset | None = None,
) -> AgentComponents:
    """For an env or, without one, for its spaces. ``name`` is the task's part of the default ``exp_name``."""
    schema, user, model, checkpoint = request.schema, request.user, request.model, request.checkpoint
    task, env = task_of(source), None if isinstance(request.env, str) else request.env
    check_actions(schema, task)
    if data is not None and task.has_continuous_actions:
        task = replace(task, action_variety=action_variety(data))

    settings, base = _base(schema, user, task, checkpoint)
    name = request.env.rpartition(":")[2] if isinstance(request.env, str) else name
    user = merge(user, {"exp_name": user.get("exp_name") or default_exp_name(name, schema.algorithm)})
    if isinstance(source, EnvFactory):
        own = {key: value for key, value in source.settings.items() if f"env.{key}" not in schema.always_idle}
        config = resolve(schema, merge(base, {"env": own}, user, {"env": source.shaping}), task)
        if config.env.backend == "envpool":
            pool_arguments(source)
    else:
        config = resolve(schema, merge(base, user), task)

    seed_process(config.seed)
    core = AgentState(policy_class, config, source.env_spaces if isinstance(source, EnvFactory) else source, model)
    if checkpoint:
        restore(checkpoint, core, own_model=model is not None)
    origin = CheckpointMeta(own_model=model is not None, own_env=env is not None)
    assembly = AgentComponents(core, origin, settings, env, request.eval_env, (request, as_tree(config)))
    if isinstance(source, EnvFactory):
        assembly.source = source
    return assembly.checked()


def _base(schema: type[Config], user: Tree, task: Task, checkpoint: Checkpoint | None) -> tuple[str, Tree]:
    """What lies under the user's cfg. Stored weights keep the cfg that they were trained with."""
    if checkpoint is None or not checkpoint.is_ours:
        return choose_preset(schema, user, task, ding_checkpoint=checkpoint is not None)
    if user.get("preset") is None:
        settings, stored = "the checkpoint's cfg", checkpoint.cfg
    else:
        settings, preset = choose_preset(schema, user, task)
        stored = merge(preset, checkpoint.meaning)
    dropped = _NOT_INHERITED if checkpoint.cfg["env"]["env_id"] == task.env_id else (*_NOT_INHERITED, "env.stop_value")
    return settings, nest({key: value for key, value in flatten(stored).items() if not under(key, dropped)})


def reassemble(
    schema: type[Config],
    policy_class: type[Policy],
    checkpoint: Checkpoint,
    cfg: Tree,
    model: Any,
    env: Any,
    eval_env: Any,
) -> AgentComponents:
    """From a checkpoint alone. ``cfg`` is laid over the stored one."""
    origin = checkpoint.origin
    if origin.own_model and model is None:
        raise UsageError(f"{checkpoint.name} holds the weights of a model of your own. Pass it: load(path, model=...).")
    stored = checkpoint.cfg
    if (stored["policy"].get("device") or "cpu") != "cpu":  # this machine may lack that GPU
        stored["policy"].update(device=None, cuda=True)
    core = AgentState(policy_class, schema.parse(merge(stored, cfg)), checkpoint.env_spaces, model)
    checkpoint.restore(core, own_model=model is not None)
    if "replay" in checkpoint.content:
        restore_whole(core, checkpoint.content["replay"])
    origin.own_model = model is not None
    origin.own_env |= env is not None and not (isinstance(env, str) and env == core.config.env.env_id)
    return AgentComponents(core, origin, "the checkpoint's cfg", env, eval_env).checked()


def restore(checkpoint: Checkpoint, core: AgentState, *, own_model: bool, counters: bool = True) -> None:
    if checkpoint.is_ours:
        _check_fit(core, checkpoint.env_spaces, checkpoint.name, masks=False)  # weights serve with masks or without
    checkpoint.restore(core, own_model=own_model, counters=counters)


def remake(core: AgentState, tree: Tree, model: nn.Module | None) -> AgentState:
    """A core for the same spaces, with changes to the cfg."""
    config = type(core.config).parse(merge(as_tree(core.config), tree))
    return AgentState(type(core.policy), config, core.env_spaces, model)


def _check_fit(core: AgentState, env_spaces: EnvSpaces, name: str, *, masks: bool) -> None:
    theirs, ours = env_spaces.summary(masks=masks), core.env_spaces.summary(masks=masks)
    if theirs != ours:
        raise UsageError(
            f"{name} has {theirs}, but the agent has {ours}. Use an env like the one that it was made for."
        )
