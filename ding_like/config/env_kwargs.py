"""``cfg.env.kwargs`` as data that merging and storing cannot change.

A value that JSON or a dotted key would alter, such as a tuple, is held as the text ``python:(3, 4)``.
"""

import ast
import math
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ding_like.config.tree import LIVE_OBJECT, ConfigError, Tree, plain

_PATH = ["env", "kwargs"]
_LITERAL = "python:"
_IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w./-]*")


def with_exact_kwargs(cfg: Any, path: tuple[str, ...] = ()) -> Any:
    """A user's cfg, nested or dotted, with the values in ``env.kwargs`` encoded. ``path`` is where ``cfg`` stands."""
    if list(path[:2]) != _PATH[: len(path)]:
        return cfg
    if len(path) > len(_PATH):
        plain(cfg)  # refuses a value that holds itself
        return _encoded(path[2], cfg)
    if not isinstance(cfg, Mapping):
        return cfg
    return {key: with_exact_kwargs(cfg[key], (*path, *str(key).split("."))) for key in cfg}


def checked(kwargs: Tree | None) -> Tree:
    """The validator of ``cfg.env.kwargs``."""
    encoded = {name: _encoded(name, value) for name, value in (kwargs or {}).items()}
    decoded(encoded)
    return encoded


def decoded(value: Any) -> Any:
    """What the env is given. Only literals are read, so nothing is run."""
    if isinstance(value, Mapping):
        return {key: decoded(value[key]) for key in value}
    if isinstance(value, list):
        return [decoded(item) for item in value]
    if not (isinstance(value, str) and value.startswith(_LITERAL)):
        return value
    try:
        return ast.literal_eval(value.removeprefix(_LITERAL).strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ConfigError(f"what follows {_LITERAL!r} must be a literal, such as (3, 4), unlike {value!r}") from None


def import_path_in(value: Any) -> str | None:
    """A text such as ``module:Name`` among decoded arguments. Some envs import what such a text names."""
    if isinstance(value, dict | list | tuple | set):
        parts = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(import_path_in, parts)), None)
    return value if isinstance(value, str) and _IMPORT_PATH.fullmatch(value) else None


def _encoded(name: str, value: Any) -> Any:
    if isinstance(value, np.generic | os.PathLike):
        value = plain(value)
    if isinstance(value, list):
        return [_encoded(name, item) for item in value]
    if isinstance(value, Mapping) and len(value) and all(isinstance(key, str) and "." not in key for key in value):
        return {key: _encoded(name, value[key]) for key in value}
    literal = _literal(name, value)
    if type(value) is float:
        return value if math.isfinite(value) else _LITERAL + literal
    return value if isinstance(value, str | int | None) and value != LIVE_OBJECT else _LITERAL + literal


def _literal(name: str, value: Any) -> str:
    """Text from which ``ast.literal_eval`` makes ``value`` again."""
    if isinstance(value, np.generic | os.PathLike):
        value = plain(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_literal(name, key)}: {_literal(name, value[key])}" for key in value) + "}"
    if type(value) in (list, tuple):
        items = ", ".join(_literal(name, item) for item in value)
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if type(value) is float and not math.isnan(value):
        return repr(value).replace("inf", "1e999")
    if type(value) in (str, int, bool, type(None)):
        return repr(value)
    raise ConfigError(
        f"cfg key 'env.kwargs.{name}' holds {'NaN' if type(value) is float else 'a ' + type(value).__name__}, which a "
        "run cannot store. Give numbers, text, and lists, tuples or dicts of those, or pass env=lambda: gym.make(...)."
    )
