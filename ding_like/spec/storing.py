"""How a definition is stored: as plain data inside a checkpoint, in a run folder under its ``save_location``."""

from pathlib import Path
from typing import Any, TypeVar, get_args

from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.config.tree import LIVE_OBJECT, Tree, plain, storable
from ding_like.spec.fields import ACTIVATIONS
from ding_like.utils.errors import UsageError
from ding_like.utils.files import leads_outside
from ding_like.utils.log import warn_once

RUN_FOLDER = "run"  # in a save_location

# The class for each value of the field `type`, in ReLeSO's order.
DEFINITION_TYPES: dict[str, Any] = dict.fromkeys(("SAC", "PPO", "A2C", "DDPG", "DQN"))

DefinitionT = TypeVar("DefinitionT", bound=Any)


def definition_type(definition: DefinitionT) -> DefinitionT:
    """A class decorator that registers a definition in ``DEFINITION_TYPES``."""
    (name,) = get_args(definition.model_fields["agent_type"].annotation)
    DEFINITION_TYPES[name] = definition
    return definition


def run_folder_in(folder: Path) -> Path:
    """The run's folder, given either that folder or the ``save_location`` that holds it."""
    return folder / RUN_FOLDER if (folder / RUN_FOLDER).is_dir() else folder


def stored_fields(definition: Any) -> Tree:
    """A definition's fields as the plain data that a checkpoint stores."""
    fields = {name: value for name, value in definition if name != "save_location"}
    kwargs = fields["policy_kwargs"] = dict(fields["policy_kwargs"] or {})
    if kwargs.get("activation_fn") in ACTIVATIONS.values():
        kwargs["activation_fn"] = kwargs["activation_fn"].__name__
    return storable(plain(fields))


def definition_in(checkpoint: Checkpoint, changes: Tree) -> tuple[Any, bool]:
    """The stored definition with ``changes``, and whether it lacks its learning rate, which was a function."""
    stored = checkpoint.meta.extra.get("definition") if checkpoint.is_ours else None
    if not stored:
        raise UsageError(f"{checkpoint.name} was not saved by an agent from a definition. Use ding_like.load.")
    fields = stored["fields"] | changes
    if "tensorboard_log" not in changes and (logs := fields.get("tensorboard_log")) and leads_outside(logs):
        fields["tensorboard_log"] = None
        warn_once(f"{checkpoint.name} logs to {logs} only if you pass that: Model.load(path, tensorboard_log=...).")
    fields["policy_kwargs"] = stored["fields"]["policy_kwargs"] | (changes.get("policy_kwargs") or {})
    if fields["policy_kwargs"].get("activation_fn") == LIVE_OBJECT:
        raise UsageError(
            f"{checkpoint.name} has an activation of your own, which no file holds. Pass it: "
            "ding_like.spec.Model.load(path, policy_kwargs={'activation_fn': ...})."
        )
    lacks_rate = fields["learning_rate"] == LIVE_OBJECT
    if lacks_rate:
        del fields["learning_rate"]
    return DEFINITION_TYPES[fields["agent_type"]](**fields), lacks_rate


def check_changes(old: Any, new: Any, checkpoint: Checkpoint) -> None:
    """Refuse a change to a field that only affects initialisation, since the stored weights would override it."""
    stored = checkpoint.meta.extra["definition"]["fields"]["policy_kwargs"]
    changed = [key for key in ("log_std_init", "ortho_init") if new.policy_kwargs.get(key) != stored.get(key)]
    if old.cfe_weights != new.cfe_weights:
        changed.append("cfe_weights")
    if new.agent_type == "SAC" and isinstance(new.ent_coef, str) and old.ent_coef != new.ent_coef:
        changed.append("ent_coef")
    if changed:
        raise UsageError(
            f"{changed[0]} says how an agent starts, so it cannot change for the one in {checkpoint.name}."
        )
