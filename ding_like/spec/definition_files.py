"""Definitions in JSON, Hjson and YAML files, and their JSON Schema."""

import difflib
import reprlib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import models_json_schema

from ding_like.config.section import fault_in
from ding_like.config.text_files import read_settings, refuse_outside_places
from ding_like.config.tree import ConfigError, Tree, merge
from ding_like.spec.base import Definition
from ding_like.spec.pretrained import PretrainedAgent
from ding_like.spec.storing import DEFINITION_TYPES
from ding_like.utils.files import PathLike, user_path


def load_definition(path: PathLike, save_location: PathLike | None = None) -> Any:
    """Load a definition, which is either the whole file or its ``agent`` section.

    Its ``save_location`` is the argument, else the file's, else ``runs/{}``.
    """
    return read_definition(path, save_location, {}, make_folder=True)


def read_definition(path: PathLike, save_location: PathLike | None, changes: Tree, *, make_folder: bool) -> Any:
    """Read and validate a definition file. ``changes`` override the file's fields."""
    path = user_path(path)
    tree = read_settings(path)
    prefix = "agent." if "agent" in tree else ""
    fields = tree["agent"] if prefix else tree
    if not isinstance(fields, dict) or not fields:
        raise ConfigError(f"{path}: expected an agent's fields, such as 'type', but found {reprlib.repr(fields)}.")
    places = {key: fields.get(key) for key in ("tensorboard_log", "tesorboard_run_directory")}
    if save_location is None:
        places["save_location"] = fields.get("save_location") or tree.get("save_location")
    places = {key: place for key, place in places.items() if key not in changes}
    refuse_outside_places(path, places, "Pass save_location=, or set the field on the loaded definition instead.")
    fields = merge(fields, changes)
    name = fields.get("type")
    if not isinstance(name, str) or name not in DEFINITION_TYPES:
        raise ConfigError(
            f"{path}: '{prefix}type' must be one of {', '.join(DEFINITION_TYPES)}, not {reprlib.repr(name)}."
        )
    definition_class: type[Definition] = PretrainedAgent if "path" in fields else DEFINITION_TYPES[name]
    locations = (save_location, fields.get("save_location"), tree.get("save_location"), "runs/{}")
    location = next(location for location in locations if location is not None)
    fields = {key: value for key, value in fields.items() if key != "$schema"}
    fields["save_location"] = str(location) if isinstance(location, Path) else location
    try:
        # With a context, validation creates no folder, so an invalid file leaves nothing behind.
        checked = definition_class.model_validate(fields, context="no folder for a file with faults")
        return definition_class.model_validate(fields) if make_folder else checked
    except ValidationError as error:
        messages = [f"{path}: {_explain(definition_class, prefix, details)}" for details in error.errors()]
        raise ConfigError("\n".join(messages)) from None


def _explain(definition_class: type[Definition], prefix: str, details: Any) -> str:
    """Turn one of pydantic's errors into a message that names the field and the fix."""
    # Pydantic also lists the members of a union that it has tried.
    parts = [str(part) for part in details["loc"] if "[" not in str(part) and not str(part).startswith("ActorAnd")]
    field = prefix + ".".join(parts)
    known = [each.alias or name for name, each in definition_class.model_fields.items()]
    if details["type"] == "extra_forbidden" and len(parts) == 1:
        hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(parts[0], known, 1))
        return f"{field!r} is not a field of {definition_class.__name__}.{hint} Its fields are {', '.join(known)}."
    if details["type"] == "missing":
        choices = getattr(getattr(definition_class.model_fields.get(parts[0]), "annotation", None), "__args__", ())
        return f"{field!r} is missing." + (f" Give one of {', '.join(choices)}." if len(parts) == 1 and choices else "")
    if details["type"] == "string_pattern_mismatch":
        details |= {"msg": "give 'auto', 'cpu', 'cuda' or 'cuda:<number>'"}
    return f"{field!r}: {fault_in(details)}." if parts else f"{fault_in(details)}."


def json_schema() -> dict[str, Any]:
    """The JSON Schema, for editors, of a file that is a definition or has one under ``agent``."""
    definition_classes: list[Any] = [*DEFINITION_TYPES.values(), PretrainedAgent]
    models = [*definition_classes, *(cls.kwargs_schema for cls in DEFINITION_TYPES.values())]
    schemas = models_json_schema([(model, "validation") for model in models])[1]["$defs"]

    def link(model: type) -> dict[str, str]:
        return {"$ref": f"#/$defs/{model.__name__}"}

    for cls in definition_classes:
        schemas[cls.__name__]["required"].remove("save_location")
        schemas[cls.__name__]["properties"]["$schema"] = {"type": "string"}
    for cls in DEFINITION_TYPES.values():
        schemas[cls.__name__]["properties"]["policy_kwargs"]["anyOf"][0] = link(cls.kwargs_schema)
    definition = {"anyOf": [link(cls) for cls in definition_classes]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An agent definition",
        "if": {"required": ["agent"]},
        "then": {"properties": {"agent": definition}},
        "else": definition,
        "$defs": schemas,
    }
