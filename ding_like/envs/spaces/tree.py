"""Flattening of nested Dict and Tuple spaces, and of their values, into leaves, and the reverse."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ding_like.envs.spaces.serialization import describe_space
from ding_like.utils.errors import UsageError

Path = tuple[Any, ...]

# These would split a name in a cfg or in an HDF5 file.
_ESCAPES = str.maketrans({"%": "%25", ".": "%2E", "/": "%2F"})


def _children(space: spaces.Space) -> Iterable[tuple[Any, spaces.Space]] | None:
    if isinstance(space, spaces.Dict):
        return space.spaces.items()
    return enumerate(space.spaces) if isinstance(space, spaces.Tuple) else None


def leaves(space: spaces.Space, path: Path = ()) -> list[tuple[Path, Any]]:
    """Every Box, Discrete, MultiDiscrete and MultiBinary, with the keys that lead to it. Others are refused."""
    if not path:
        describe_space(space)  # raises for an unsupported space
    children = _children(space)
    if children is None:
        return [(path, space)]
    return [leaf for key, child in children for leaf in leaves(child, (*path, key))]


def name_of(path: Path) -> str:
    return "/".join(str(key).translate(_ESCAPES) or "%" for key in path)


def value_at(value: Any, path: Path) -> Any:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        raise UsageError(f"The observation has no part {name_of(path)!r}, though its space has.") from None
    return value


def put_together(space: spaces.Space, values: Iterable[Any]) -> Any:
    """Unflatten: nest one value for each leaf into dicts and tuples with the structure of ``space``."""
    values = iter(values)
    children = _children(space)
    if children is None:
        return next(values)
    parts = {key: put_together(child, values) for key, child in children}
    return parts if isinstance(space, spaces.Dict) else tuple(parts.values())


def rows_of(batch: Any, rows: Any) -> Any:
    """These rows of each array in dicts and tuples of them."""
    if isinstance(batch, dict):
        return {key: rows_of(part, rows) for key, part in batch.items()}
    return tuple(rows_of(part, rows) for part in batch) if isinstance(batch, tuple) else batch[rows]


def arrays_in(value: Any) -> Iterator[np.ndarray]:
    """The arrays in dicts and tuples of them. A list of numbers is one array."""
    parts = list(value.values()) if isinstance(value, Mapping) else value
    if isinstance(parts, list | tuple) and not all(map(np.isscalar, parts)):
        for part in parts:
            yield from arrays_in(part)
    else:
        yield np.asarray(parts)


def categories(space: spaces.Space) -> tuple[np.ndarray, np.ndarray] | None:
    """The first value and the number of values of each element, for Discrete and MultiDiscrete."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.start], np.int64), np.array([space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.astype(np.int64).ravel(), space.nvec.astype(np.int64).ravel()
    return None
