"""Puts an agent back where its run's snapshot was taken."""

from ding_like.agent.building import AgentComponents, restore
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.snapshot import TrainArgs
from ding_like.config.tree import ConfigError, at
from ding_like.envs.opening import check_context
from ding_like.utils.errors import UsageError

_MAY_DIFFER = ("exp_name", "policy.cuda", "policy.device")
_COUNTS = ("collector_env_num", "evaluator_env_num")  # both keys of cfg.env and fields of a plan


def rewind(parts: AgentComponents, folder: RunFolder) -> TrainArgs:
    """Gives the plan that is to be finished. The replay buffer follows once the folder is locked."""
    if not folder.snapshot.is_file():
        raise FileNotFoundError(f"There is nothing to resume: {folder.snapshot} does not exist. Call train() first.")
    snapshot, core, origin = folder.latest(), parts.core, parts.origin
    snapshot.check_algorithm(core.config.algorithm)
    if "snapshot" not in snapshot.content:
        raise UsageError(f"{snapshot.name} is only a checkpoint. It can train(), but not resume().")
    load = f"ding_like.load({str(folder.path)!r}).resume()"
    changed = snapshot.changed_keys(core.config)
    if origin.run_id is None:  # a new agent, made by the same script as before
        for key in changed:
            if key not in _MAY_DIFFER:
                raise ConfigError(
                    f"The run has cfg key {key!r} = {at(snapshot.cfg, key)!r}, unlike this agent. Use {load}."
                )
    elif origin.run_id != snapshot.origin.run_id:
        raise UsageError(f"{folder.path} holds another run than this agent's. {load} goes on with that one.")
    if origin.dataset and origin.dataset["fingerprint"] != (snapshot.origin.dataset or {}).get("fingerprint"):
        raise UsageError(f"The run in {folder.path} learned from other data than this agent has. Use {load}.")
    edited = {name: getattr(core.config.env, name) for name in _COUNTS if f"env.{name}" in changed}
    plan = TrainArgs(**snapshot.content["snapshot"]["plan"] | edited)
    check_context(plan.context)
    restore(snapshot, core, own_model=origin.own_model)
    core.replay, origin.run_id = None, snapshot.origin.run_id
    return plan
