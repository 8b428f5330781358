"""The text in a Dict observation, such as MiniGrid's mission. No network reads it, so it must not matter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ding_like.envs.spaces.serialization import as_gymnasium_space, class_names
from ding_like.envs.spaces.tree import Path, name_of
from ding_like.utils.log import warn_once


def without_text(space: Any) -> Any:
    """An observation space less the keys of its Dicts that hold only text.

    Observations may keep their text, since they are read by the keys of the space.
    """
    if not hasattr(space, "spaces") or _is_text(space):  # text alone is left to be refused
        return space
    if "Dict" in class_names(space):
        kept = {key: without_text(part) for key, part in space.spaces.items() if not _is_text(part)}
        if len(kept) < len(space.spaces) or any(part is not space[key] for key, part in kept.items()):
            return spaces.Dict([(key, as_gymnasium_space(part)) for key, part in kept.items()])
    elif "Tuple" in class_names(space):
        parts = [without_text(part) for part in space.spaces]
        if any(new is not old for new, old in zip(parts, space.spaces, strict=True)):
            return spaces.Tuple(map(as_gymnasium_space, parts))
    return space


def text_paths(space: Any, path: Path = ()) -> list[Path]:
    """The keys that lead to each text in an observation space."""
    parts = getattr(space, "spaces", ())
    if not parts:
        return [path] if _is_text(space) else []
    items = parts.items() if isinstance(parts, Mapping) else enumerate(parts)
    return [found for key, part in items for found in text_paths(part, (*path, key))]


def columns_without_text(obs: Any, path: Path = ()) -> Any:
    """A dataset's observations less the keys that hold only text, with a notice for each."""
    if isinstance(obs, tuple):
        return tuple(columns_without_text(part, (*path, index)) for index, part in enumerate(obs))
    if not isinstance(obs, Mapping) or _holds_text(obs):
        return obs
    kept = {}
    for key, part in obs.items():
        if _holds_text(part):
            warn_once(f"The data's observation part {name_of((*path, key))!r} is text, which no agent sees.")
        else:
            kept[key] = columns_without_text(part, (*path, key))
    return kept


def _holds_text(column: Any) -> bool:
    if isinstance(column, Mapping | tuple):
        return bool(column) and all(map(_holds_text, column.values() if isinstance(column, Mapping) else column))
    if isinstance(column, np.ndarray):
        return column.size > 0 and isinstance(column.flat[0], str | bytes)
    return isinstance(column, str | bytes) or (isinstance(column, list) and bool(column) and _holds_text(column[0]))


def _is_text(space: Any) -> bool:
    """Whether all that the space holds is text. ``Text`` and MiniGrid's ``MissionSpace`` have the dtype ``str``."""
    parts = getattr(space, "spaces", None)
    if parts:
        return all(map(_is_text, parts.values() if hasattr(parts, "values") else parts))
    dtype = getattr(space, "dtype", None)
    return dtype is str or getattr(dtype, "kind", None) in ("U", "S") or "MissionSpace" in class_names(space)
