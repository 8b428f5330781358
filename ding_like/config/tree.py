"""Configs as plain nested dicts: cleaning, merging and comparing them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ding_like.utils.errors import UsageError

Tree = dict[str, Any]

LIVE_OBJECT = "<object>"  # what a stored cfg holds where the live one held a module or a function
_MAX_DEPTH = 16  # levels of dicts and lists


class ConfigError(UsageError):
    """A cfg that cannot be used."""


def plain(value: Any, depth: int = 0) -> Any:
    """A private copy made of dicts, lists and Python scalars. Other objects are kept as they are."""
    if depth > _MAX_DEPTH:
        raise ConfigError(f"The cfg is nested more than {_MAX_DEPTH} levels deep, or holds itself.")
    if isinstance(value, Mapping):
        return {key: plain(value[key], depth + 1) for key in value}  # an EasyDict's key "items" hides that method
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value


def storable(value: Any) -> Any:
    """A plain tree fit for a file: objects become a marker, and infinity the text that JSON can hold."""
    if isinstance(value, dict):
        return {key: storable(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [storable(item) for item in value]
        return LIVE_OBJECT if LIVE_OBJECT in items else items
    if isinstance(value, float) and np.isinf(value):
        return str(value)
    return value if isinstance(value, str | int | float | None) else LIVE_OBJECT


def merge(*layers: Tree) -> Tree:
    """Later layers win. Dicts merge key by key; anything else, lists included, is replaced."""
    merged: Tree = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                below = merged.get(key)
                value = merge(below if isinstance(below, dict) else {}, value)
            merged[key] = value
    return merged


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """``{'a': {'b': 1}}`` as ``{'a.b': 1}``."""
    flat = {}
    for key, value in tree.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value})
    return flat


def nest(flat: Tree) -> Tree:
    """``{'a.b': 1}`` as ``{'a': {'b': 1}}``."""
    layers = []
    for path, value in flat.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        layers.append(value)
    return merge(*layers)


def undotted(tree: Tree) -> Tree:
    """A copy of ``tree`` in which dotted keys, at any depth, are nested."""
    parts = ({str(key): undotted(value) if isinstance(value, dict) else value} for key, value in tree.items())
    layers = [nest(part) for part in parts]
    values = {key: value for layer in layers for key, value in flatten(layer).items()}
    for key in values:
        if values.get(above := key.rpartition(".")[0]) is not None:
            raise ConfigError(f"{above!r} is given as {values[above]!r}, and also has the key {key!r}. Give one dict.")
    return merge(*layers)


def at(tree: Tree, path: str) -> Any:
    """The value at a dotted path, or None."""
    value: Any = tree
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def under(path: str, sections: tuple[str, ...]) -> bool:
    """Whether a dotted path is one of ``sections`` or lies below one."""
    return any(f"{path}.".startswith(f"{section}.") for section in sections)


def differences(first: Tree, second: Tree) -> list[str]:
    """The dotted paths at which two trees differ."""
    a = flatten(first)
    b = flatten(second)
    return [path for path in {**a, **b} if a.get(path) != b.get(path)]
