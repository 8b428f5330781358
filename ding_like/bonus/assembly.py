"""Everything that an agent is made of, and how it is put together from arguments or from a checkpoint."""

import functools
from dataclasses import dataclass, field
from typing import Any, Self

from torch import nn

from ding_like.bonus.arguments import given, whole
from ding_like.config.common import Config
from ding_like.config.resolve import as_tree, check_actions, choose_preset, default_exp_name, read, resolve
from ding_like.config.tasks import Task
from ding_like.config.tree import Tree, flatten, merge, nest, under
from ding_like.envs.interface import Interface
from ding_like.envs.pool import pool_arguments
from ding_like.envs.source import SHAPING_KEYS, EnvSource
from ding_like.policy.base import Policy
from ding_like.training.checkpoint import Checkpoint, Origin
from ding_like.training.core import Core
from ding_like.training.replay_files import restore_whole
from ding_like.training.seeds import seed_process

# Where a checkpoint's cfg stands in for the preset, these still come from the new agent's env and arguments.
_NOT_INHERITED = (
    *("exp_name", "seed", "preset", "policy.cuda", "policy.device"),
    *("policy.model.obs_shape", "policy.model.action_shape", "env.backend"),
)


@dataclass
class Assembly:
    core: Core
    origin: Origin
    settings: str  # where the cfg's defaults came from, for the log
    env: Any = field(default=None, repr=False)  # as the user passed it
    eval_env: Any = field(default=None, repr=False)

    @functools.cached_property
    def source(self) -> EnvSource:
        """Made on first use after loading, since acting needs no env."""
        cfg = self.core.config.env
        if self.env is None and (self.origin.own_env or cfg.env_id is None):
            raise ValueError("This agent was trained on an env of your own. Pass it again: load(path, env=...).")
        # The part before a colon would be imported, and a file must not choose what is imported.
        return self._fitting(str(cfg.env_id).rpartition(":")[2] if self.env is None else self.env, "The env")

    @functools.cached_property
    def judge(self) -> EnvSource:
        """The envs that evaluate."""
        return self.source if self.eval_env is None else self._fitting(self.eval_env, "eval_env")

    def _fitting(self, env: Any, name: str) -> EnvSource:
        source = EnvSource(env, {key: getattr(self.core.config.env, key) for key in SHAPING_KEYS})
        _check_fit(self.core, source.interface, name, masks=True)
        return source

    def checked(self) -> Self:
        """An env that was passed and does not fit is refused now, and not when it is first needed."""
        if self.env is not None:
            _ = self.source
        if self.eval_env is not None:
            _ = self.judge
        return self


def task_of(source: EnvSource) -> Task:
    actions, obs_shape = source.interface.actions, source.interface.observations.model_shape
    facts = source.reward_threshold, actions.bounded, source.is_atari
    return Task(source.env_id, obs_shape, actions.kind, actions.model_shape, *facts)


def assemble(schema: type[Config], policy_class: type[Policy], arguments: dict[str, Any]) -> Assembly:
    """From the constructor's arguments."""
    env_id, env, model = arguments["env_id"], arguments["env"], arguments["model"]
    if not isinstance(env_id, str | None):
        raise TypeError(f"env_id must be a string, not {type(env_id).__name__}. Pass an env as env=.")
    overrides = {"exp_name": arguments["exp_name"]} if arguments["exp_name"] is not None else {}
    if given(arguments["seed"]):
        overrides["seed"] = whole("seed", arguments["seed"], least=0)
    user = merge(read(schema, arguments["cfg"]), read(schema, overrides))
    checkpoint = None if arguments["policy_state_dict"] is None else Checkpoint(arguments["policy_state_dict"])
    if checkpoint:
        checkpoint.check_algorithm(schema.algorithm)

    stated = user.get("env", {})
    if checkpoint and checkpoint.is_ours:
        stated = {key: checkpoint.cfg["env"][key] for key in ("frame_stack", "action_mask")} | stated
    if isinstance(env, str):
        env_id, env = env, None
    env_id = env_id or stated.get("env_id")
    if env is None and env_id is None:
        raise ValueError("Say which env to use: pass env_id=, env=, or a cfg with env.env_id.")
    source = EnvSource(env_id if env is None else env, stated)
    task = task_of(source)
    check_actions(schema, task)

    settings, base = _base(schema, user, task, checkpoint)
    name = default_exp_name(str(env_id).rpartition(":")[2] if env is None else source.name, schema.algorithm)
    facts = {"exp_name": user.get("exp_name") or name, "env": source.shaping}
    config = resolve(schema, merge(base, {"env": source.settings}, user, facts), task)
    if config.env.backend == "envpool":
        pool_arguments(source)

    seed_process(config.seed)
    core = Core(policy_class, config, source.interface, model)
    if checkpoint:
        restore(checkpoint, core, own_model=model is not None)
    origin = Origin(own_model=model is not None, own_env=env is not None)
    assembly = Assembly(core, origin, settings, env, arguments["eval_env"])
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
) -> Assembly:
    """From a checkpoint alone. ``cfg`` is laid over the stored one."""
    origin = checkpoint.origin
    if origin.own_model and model is None:
        raise ValueError(f"{checkpoint.name} holds the weights of a model of your own. Pass it: load(path, model=...).")
    stored = checkpoint.cfg
    if (stored["policy"].get("device") or "cpu") != "cpu":  # this machine may lack that GPU
        stored["policy"].update(device=None, cuda=True)
    core = Core(policy_class, schema.parse(merge(stored, cfg)), checkpoint.interface, model)
    checkpoint.restore(core, own_model=model is not None)
    if "replay" in checkpoint.content:
        restore_whole(core, checkpoint.content["replay"])
    origin.own_model, origin.own_env = model is not None, origin.own_env or env is not None
    return Assembly(core, origin, "the checkpoint's cfg", env, eval_env).checked()


def restore(checkpoint: Checkpoint, core: Core, *, own_model: bool, counters: bool = True) -> None:
    if checkpoint.is_ours:
        _check_fit(core, checkpoint.interface, checkpoint.name, masks=False)  # weights serve with masks or without
    checkpoint.restore(core, own_model=own_model, counters=counters)


def remake(core: Core, tree: Tree, model: nn.Module | None) -> Core:
    """A core for the same spaces, with changes to the cfg."""
    config = type(core.config).parse(merge(as_tree(core.config), tree))
    return Core(type(core.policy), config, core.interface, model)


def _check_fit(core: Core, interface: Interface, name: str, *, masks: bool) -> None:
    theirs, ours = interface.summary(masks=masks), core.interface.summary(masks=masks)
    if theirs != ours:
        raise ValueError(
            f"{name} has {theirs}, but the agent has {ours}. Use an env like the one that it was made for."
        )
