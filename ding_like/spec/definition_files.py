"""Definitions in JSON, Hjson and YAML files, and their JSON Schema."""

import difflib
import reprlib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import models_json_schema

from ding_like.config.text_files import read_settings
from ding_like.config.tree import ConfigError, Tree, merge
from ding_like.spec.base import Definition
from ding_like.spec.pretrained import PretrainedAgent
from ding_like.spec.storing import DEFINITION_TYPES
from ding_like.utils.files import PathLike, user_path


def load_definition(path: PathLike, save_location: PathLike | None = None) -> Any:
    """The definition that is the whole file, or that sits under ``agent``.

    Its ``save_location`` is the argument, else the file's, else ``runs/{}``.
    """
    return read_definition(path, save_location, {}, make_folder=True)


def read_definition(path: PathLike, save_location: PathLike | None, changes: Tree, *, make_folder: bool) -> Any:
    """``changes`` are laid over the file's fields."""
    tree = read_settings(path := user_path(path))
    prefix = "agent." if "agent" in tree else ""
    fields = tree["agent"] if prefix else tree
    if not isinstance(fields, dict) or not fields:
        raise ConfigError(f"{path}: expected an agent's fields, such as 'type', but found {reprlib.repr(fields)}.")
    fields = merge(fields, changes)
    if not isinstance(name := fields.get("type"), str) or name not in DEFINITION_TYPES:
        raise ConfigError(
            f"{path}: '{prefix}type' must be one of {', '.join(DEFINITION_TYPES)}, not {reprlib.repr(name)}."
        )
    kind: type[Definition] = PretrainedAgent if "path" in fields else DEFINITION_TYPES[name]
    places = (save_location, fields.get("save_location"), tree.get("save_location"), "runs/{}")
    place = next(place for place in places if place is not None)
    fields = {key: value for key, value in fields.items() if key != "$schema"}
    fields["save_location"] = str(place) if isinstance(place, Path) else place
    try:
        checked = kind.model_validate(fields, context="no folder for a file with faults")
        return kind.model_validate(fields) if make_folder else checked
    except ValidationError as error:
        raise ConfigError("\n".join(f"{path}: {_explain(kind, prefix, fault)}" for fault in error.errors())) from None


def _explain(kind: type[Definition], prefix: str, fault: Any) -> str:
    # Pydantic also lists the members of a union that it has tried.
    parts = [str(part) for part in fault["loc"] if "[" not in str(part) and not str(part).startswith("ActorAnd")]
    field, message = prefix + ".".join(parts), fault["msg"].removeprefix("Value error, ")
    known = [each.alias or name for name, each in kind.model_fields.items()]
    if fault["type"] == "extra_forbidden" and len(parts) == 1:
        hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(parts[0], known, 1))
        return f"{field!r} is not a field of {kind.__name__}.{hint} Its fields are {', '.join(known)}."
    if fault["type"] == "missing":
        choices = getattr(getattr(kind.model_fields.get(parts[0]), "annotation", None), "__args__", ())
        return f"{field!r} is missing." + (f" Give one of {', '.join(choices)}." if len(parts) == 1 and choices else "")
    if fault["type"] == "string_pattern_mismatch":
        message = "give 'auto', 'cpu', 'cuda' or 'cuda:<number>'"
    return f"{field!r}: {message} (got {reprlib.repr(fault['input'])})." if parts else f"{message}."


def json_schema() -> dict[str, Any]:
    """For editors. It describes a file that is a definition, or that has one under ``agent``."""
    kinds: list[Any] = [*DEFINITION_TYPES.values(), PretrainedAgent]
    models = [*kinds, *(kind.kwargs_schema for kind in DEFINITION_TYPES.values())]
    parts = models_json_schema([(model, "validation") for model in models])[1]["$defs"]

    def link(model: type) -> dict[str, str]:
        return {"$ref": f"#/$defs/{model.__name__}"}

    for kind in kinds:
        parts[kind.__name__]["required"].remove("save_location")
        parts[kind.__name__]["properties"]["$schema"] = {"type": "string"}
    for kind in DEFINITION_TYPES.values():
        parts[kind.__name__]["properties"]["policy_kwargs"]["anyOf"][0] = link(kind.kwargs_schema)
    definition = {"anyOf": [link(kind) for kind in kinds]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An agent definition",
        "if": {"required": ["agent"]},
        "then": {"properties": {"agent": definition}},
        "else": definition,
        "$defs": parts,
    }
