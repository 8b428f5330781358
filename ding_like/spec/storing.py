"""A definition inside a checkpoint, as plain data."""

from typing import Any

from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.config.tree import LIVE_OBJECT, Tree, plain, storable
from ding_like.spec.base import TrainingDefinition
from ding_like.spec.fields import ACTIVATIONS
from ding_like.spec.off_policy import DDPGAgent, DQNAgent, SACAgent
from ding_like.spec.on_policy import A2CAgent, PPOAgent
from ding_like.utils.errors import UsageError

KINDS: dict[str, type[TrainingDefinition]] = {
    "SAC": SACAgent,
    "PPO": PPOAgent,
    "A2C": A2CAgent,
    "DDPG": DDPGAgent,
    "DQN": DQNAgent,
}


def stored_fields(definition: TrainingDefinition) -> Tree:
    fields = {name: value for name, value in definition if name != "save_location"}
    kwargs = fields["policy_kwargs"] = dict(fields["policy_kwargs"] or {})
    if (activation := kwargs.get("activation_fn", object)) in ACTIVATIONS.values():
        kwargs["activation_fn"] = activation.__name__
    return storable(plain(fields))


def definition_in(checkpoint: Checkpoint, changes: Tree) -> tuple[Any, bool]:
    """The definition, and whether it lacks its learning rate."""
    if not checkpoint.is_ours or not (stored := checkpoint.origin.definition):
        raise UsageError(f"{checkpoint.name} was not saved by an agent from a definition. Use ding_like.load.")
    fields = stored["fields"] | changes
    fields["policy_kwargs"] = stored["fields"]["policy_kwargs"] | (changes.get("policy_kwargs") or {})
    if fields["policy_kwargs"].get("activation_fn") == LIVE_OBJECT:
        raise UsageError(
            f"{checkpoint.name} has an activation of your own, which no file holds. Pass it: "
            "ding_like.spec.Model.load(path, policy_kwargs={'activation_fn': ...})."
        )
    if lacks_rate := fields["learning_rate"] == LIVE_OBJECT:
        del fields["learning_rate"]
    return KINDS[fields["agent_type"]](**fields), lacks_rate


def check_changes(was: Any, now: Any, checkpoint: Checkpoint) -> None:
    """Refuses a change to what only shapes a new agent, on which the stored state would have the last word."""
    stored, kwargs = (checkpoint.origin.definition or {})["fields"]["policy_kwargs"], now.policy_kwargs
    changed = [key for key in ("log_std_init", "ortho_init") if kwargs.get(key) != stored.get(key)]
    changed += ["cfe_weights"] * (was.cfe_weights != now.cfe_weights)
    changed += ["ent_coef"] * (
        isinstance(now, SACAgent) and isinstance(now.ent_coef, str) and was.ent_coef != now.ent_coef
    )
    if changed:
        raise UsageError(
            f"{changed[0]} says how an agent starts, so it cannot change for the one in {checkpoint.name}."
        )
