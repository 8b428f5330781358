"""The text in a Dict observation, such as MiniGrid's mission. No network reads it, so it is dropped."""

from typing import Any

from gymnasium import spaces

from ding_like.envs.spaces.serialization import as_gymnasium_space, class_names
from ding_like.envs.spaces.tree import Path, name_of
from ding_like.utils.log import warn_once


def without_text(space: Any, path: Path = ()) -> Any:
    """An observation space less the keys of its Dicts that hold only text, with a notice for each.

    Observations may keep their text, since they are read by the keys of the space.
    """
    if not hasattr(space, "spaces") or _is_text(space):  # text alone is left to be refused
        return space
    if "Dict" in class_names(space):
        kept = {}
        for key, part in space.spaces.items():
            if _is_text(part):
                say_text_is_dropped((*path, key))
            else:
                kept[key] = without_text(part, (*path, key))
        if len(kept) < len(space.spaces) or any(part is not space[key] for key, part in kept.items()):
            return spaces.Dict([(key, as_gymnasium_space(part)) for key, part in kept.items()])
    elif "Tuple" in class_names(space):
        parts = [without_text(part, (*path, index)) for index, part in enumerate(space.spaces)]
        if any(new is not old for new, old in zip(parts, space.spaces, strict=True)):
            return spaces.Tuple(map(as_gymnasium_space, parts))
    return space


def say_text_is_dropped(path: Path) -> None:
    warn_once(
        f"The observation part {name_of(path)!r} is text, and is dropped: the agent never sees it. "
        "If it matters, turn it into numbers with a wrapper."
    )


def _is_text(space: Any) -> bool:
    """Whether all that the space holds is text. ``Text`` and MiniGrid's ``MissionSpace`` have the dtype ``str``."""
    parts = getattr(space, "spaces", None)
    if parts:
        return all(map(_is_text, parts.values() if hasattr(parts, "values") else parts))
    dtype = getattr(space, "dtype", None)
    return dtype is str or getattr(dtype, "kind", None) in ("U", "S") or "MissionSpace" in class_names(space)
