"""An agent from what was stored: loading a checkpoint, and going back to a run's snapshot."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from ding_like.agent.arguments import AgentArgs
from ding_like.agent.building import PRESETS_KEY, AgentComponents, construct, restore
from ding_like.agent.envs import AgentEnvs, is_id_of
from ding_like.agent.registry import Algorithm, registered
from ding_like.agent.settings import task_of
from ding_like.agent.stop_values import default_stop_value, recorded_default
from ding_like.checkpoint.checkpoint import Checkpoint, same_class
from ding_like.checkpoint.replay_files import restore_whole
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.train_args import ENV_COUNTS, TrainArgs
from ding_like.config.resolve import as_tree, is_complete
from ding_like.config.section import Role
from ding_like.config.tree import ConfigError, Tree, at, differences, flatten, merge, nest, under
from ding_like.envs.opening import check_context
from ding_like.envs.registry import find_spec
from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.files import as_name, leads_outside, working_directory
from ding_like.utils.log import log


@dataclass(frozen=True)
class EnvChanges:
    """An ``env`` for ``load`` that is described and not made: an id or else the stored one, and keys of ``cfg.env``."""

    env_id: str | None
    cfg: Tree


def open_checkpoint(path: Path) -> tuple[Checkpoint, RunFolder | None]:
    """The checkpoint in a file, or the latest in a run's folder; and the run's folder, if it lies in one."""
    folder = RunFolder(path if path.is_dir() else path.resolve().parent.parent)
    checkpoint = folder.latest() if path.is_dir() else Checkpoint(path)
    if not checkpoint.is_ours:
        raise UsageError(
            f"{checkpoint.name} was not written by ding_like. If DI-engine wrote it, pass it to its algorithm's "
            "agent with its cfg: DQNAgent(cfg=cfg, policy_state_dict=path)."
        )
    return checkpoint, folder if path.is_dir() or path.resolve().parent == folder.checkpoints else None


def folder_of_lone_file(checkpoint: Checkpoint) -> str:
    """The stored ``exp_name``, unless the file would thereby choose where to write: then only its last name."""
    stored = str(checkpoint.cfg["exp_name"])
    run_id = checkpoint.meta.run_id
    with suppress(OSError, RuntimeError, ValueError):  # it may be a path of another machine
        if not leads_outside(stored) or (run_id and RunFolder(stored).holding(run_id).run_id == run_id):
            return stored
    name = as_name(PureWindowsPath(stored).name.lstrip("~") or "run")  # that class splits at both kinds of slash
    log.info(f"The agent's folder is {name}, since {stored} does not hold its run. Set agent.exp_name for another.")
    return name


def agent_class_for(checkpoint: Checkpoint, passed: Any = None) -> Any:
    """The class that the user ``passed``, if it fits the checkpoint, or else the registered one that does."""
    meta = checkpoint.meta
    if passed is not None:
        if not (isinstance(passed, type) and issubclass(passed, Algorithm) and hasattr(passed, "policy_class")):
            raise UsageTypeError(f"agent must be the class of an agent, not {passed!r}.")
        checkpoint.check_algorithm(passed.algorithm)
        if meta.policy_class and not passed.has_policy(meta.policy_class):
            raise UsageError(
                f"{checkpoint.name} was trained with the policy {meta.policy_class}, which {passed.__name__} does not "
                f"have. Pass its agent or, to take only the state, use {passed.__name__}(policy_state_dict=path)."
            )
        return passed
    fitting = [
        agent
        for agent in registered().values()
        if agent.algorithm == checkpoint.algorithm and agent.has_policy(meta.policy_class)
    ]
    name = (meta.agent_class or "").rpartition(".")[2]
    if not fitting and meta.agent_class:
        what = f"the policy {meta.policy_class}" if meta.policy_class else f"the algorithm {checkpoint.algorithm}"
        raise UsageError(
            f"{checkpoint.name} was trained with {what}, which is not ding_like's, and loading imports nothing. "
            f"Import {meta.agent_class} and pass it: load(path, agent={name})."
        )
    if not fitting:
        raise UsageError(f"{checkpoint.name} is a checkpoint of {checkpoint.algorithm!r}, which this ding_like lacks.")
    # The very class if it is registered, and else the one whose algorithm it is.
    agent = max(fitting, key=lambda agent: (agent.__name__ == name, agent.name == checkpoint.algorithm))
    if name and agent.__name__ != name:
        log.warning(
            f"{checkpoint.name} was saved by {name}, and opens as {agent.__name__}, unless you pass agent={name}."
        )
    return agent


def load_components(
    algorithm: type[Algorithm], checkpoint: Checkpoint, cfg: Tree, model: Any, env: Any, eval_env: Any
) -> AgentComponents:
    """From a checkpoint alone. ``cfg`` is laid over the stored one."""
    start = working_directory()  # before any env is made
    meta = checkpoint.meta
    stored = checkpoint.cfg
    is_env_passed = env is not None
    if isinstance(env, EnvChanges):
        cfg = merge(cfg, {"env": env.cfg})
        env = env.env_id
        if env and not is_id_of(env, stored["env"]["env_id"]):
            stored["env"].update(env_id=find_spec(env).id, kwargs={})
    missing = [key for key in checkpoint.object_keys if at(cfg, key) is None]
    if model is None and "policy.model.encoder" in missing and not meta.own_model:
        raise UsageError(
            f"{checkpoint.name} holds the weights of an encoder of your own. Pass one like it: "
            "load(path, encoder=...), or the whole model: load(path, model=...)."
        )
    if model is None and (meta.own_model or any(key.startswith("policy.") for key in missing)):
        raise UsageError(f"{checkpoint.name} holds the weights of a model of your own. Pass it: load(path, model=...).")
    if (stored["policy"].get("device") or "cpu") != "cpu":  # this machine may lack that GPU
        stored["policy"].update(device=None, cuda=True)
    tree = merge(stored, cfg)
    envs = AgentEnvs(tree["env"], checkpoint.env_spaces, env, eval_env)
    is_other_id = isinstance(env, str) and envs.needs_users_env
    if is_other_id and tree["env"].get("kwargs"):
        log.warning(f"The stored cfg.env.kwargs are for {tree['env']['env_id']}, so {env} is made without them.")
    if env is not None and "env.env_wrapper" in missing:
        log.warning(f"{checkpoint.name} was trained with cfg.env.env_wrapper, which no file holds. env= must have it.")
    envs.needs_users_env |= meta.own_env or "env.env_wrapper" in missing
    envs.restore(meta, edits=not is_other_id and stored["env"]["env_id"] == checkpoint.cfg["env"]["env_id"])
    envs.check()

    default = recorded_default(meta.extra, float(tree["env"]["stop_value"]))
    if default:  # it belongs to the env that evaluates from now on
        presets = algorithm.presets if default.uses_preset else None
        known = None if is_env_passed else default.without_eval_env
        earlier, default = default.value, default_stop_value(envs, presets, task_of(checkpoint.env_spaces), known)
        tree["env"]["stop_value"] = default.value
        if default.value != earlier:
            log.info(f"The stop value is {default.value:g} in place of {earlier:g}, since another env evaluates.")

    args = AgentArgs(algorithm, start, cfg, env, eval_env, model, checkpoint)
    config = algorithm.config_class.parse(tree)
    components = construct(args, config, checkpoint.env_spaces, envs, "the checkpoint's cfg", default)
    if "replay" in checkpoint.content:
        restore_whole(components.state, checkpoint)
    components.meta.run_id = meta.run_id
    components.meta.dataset = meta.dataset
    components.meta.extra = meta.extra | components.meta.extra
    return components


def settings_of_earlier_presets(components: AgentComponents, folder: RunFolder) -> Tree:
    """What a new agent must be built with in order to resume a run that other presets began, or else nothing.

    Those are the run's values of all keys that presets can set and the user has not.
    """
    if components.built_from is None or not folder.has_snapshot:
        return {}
    args, first_cfg = components.built_from
    config = components.state.config
    checkpoint = folder.latest()
    if not checkpoint.is_ours or checkpoint.meta.extra.get(PRESETS_KEY) == components.meta.extra[PRESETS_KEY]:
        return {}
    is_same_task = checkpoint.env_spaces.summary() == components.state.env_spaces.summary()
    if checkpoint.algorithm != config.algorithm or not is_same_task or is_complete(args.cfg):
        return {}
    others = (*flatten(args.cfg), *differences(first_cfg, as_tree(config)), *checkpoint.object_keys)
    others += ("env.env_id", "env.stop_value", *config.keys_with(Role.NOT_INHERITED, Role.DEVICE, Role.ENV_OUTPUT))
    changed = [key for key in checkpoint.changed_keys(config) if not under(key, others)]
    if not changed:
        return {}
    log.info(f"The run was begun with other presets, and keeps its settings, such as {changed[0]!r}.")
    stored = flatten(checkpoint.cfg)
    return nest({key: value for key, value in stored.items() if not under(key, others)})


def rewind(components: AgentComponents, folder: RunFolder) -> TrainArgs:
    """Put an agent back where its run's snapshot was taken, and give the arguments of the call that is to be finished.

    If the latest snapshot is damaged, the run falls back to the one before. The replay buffer follows when the call
    starts.
    """
    if not folder.has_snapshot:
        missing = folder.shown(folder.snapshot)
        raise FileNotFoundError(f"There is nothing to resume: {missing} does not exist. Call train() first.")
    with folder.locked():  # the files that a running agent replaces would be taken for damaged ones
        checkpoint, fault = folder.last_whole_snapshot()
        args = _rewind_to(checkpoint, components, folder)
        if fault:
            folder.fall_back()
            log.warning(f"{fault} Falling back to the last whole snapshot, of step {checkpoint.step:,}.")
    return args


def _rewind_to(checkpoint: Checkpoint, components: AgentComponents, folder: RunFolder) -> TrainArgs:
    state = components.state
    checkpoint.check_algorithm(state.config.algorithm)
    snapshot = checkpoint.snapshot
    if snapshot is None:
        raise UsageError(f"{checkpoint.name} is only a checkpoint. It can train(), but not resume().")
    changed = checkpoint.changed_keys(state.config)
    _check_same_run(components, checkpoint, changed, folder)

    edited = {name: getattr(state.config.env, name) for name in ENV_COUNTS if f"env.{name}" in changed}
    args = replace(snapshot.args, **edited)
    check_context(args.context)
    restore(checkpoint, state, own_model=components.meta.own_model)
    components.envs.restore(checkpoint.meta, edits=components.meta.run_id is None)  # its own agent has them
    state.replay = None
    components.meta.run_id = checkpoint.meta.run_id
    components.meta.extra[PRESETS_KEY] = checkpoint.meta.extra.get(PRESETS_KEY)
    return args


def _check_same_run(components: AgentComponents, checkpoint: Checkpoint, changed: list[str], folder: RunFolder) -> None:
    ours, stored = components.meta, checkpoint.meta
    agent = f", agent={stored.agent_class.rpartition('.')[2]}" if stored.agent_class else ""
    load = f"ding_like.load({str(folder)!r}{agent}).resume()"
    if ours.run_id is None:  # a new agent, made by the same script as before
        if not same_class(ours.policy_class, stored.policy_class):
            policy = stored.policy_class or "ding_like's own"
            raise UsageError(f"The run's policy is {policy}, unlike this agent's. Use {load}.")
        may_differ = ("exp_name", *components.state.config.keys_with(Role.DEVICE))
        if keys := [key for key in changed if not under(key, may_differ)]:
            value = at(checkpoint.cfg, keys[0])
            raise ConfigError(f"The run has cfg key {keys[0]!r} = {value!r}, unlike this agent. Use {load}.")
    elif ours.run_id != stored.run_id:
        raise UsageError(f"{folder} holds another run than this agent's. {load} goes on with that one.")
    if ours.dataset and ours.dataset["fingerprint"] != (stored.dataset or {}).get("fingerprint"):
        raise UsageError(f"The run in {folder} learned from other data than this agent has. Use {load}.")
