"""Datasets from flat columns: NumPy arrays, and the HDF5 files of D4RL and DI-engine."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ding_like.data.datasets.dataset import MASKS, Dataset, mapped, named, take
from ding_like.utils.errors import UsageError

NAMES = {
    "obs": ("obs", "observations"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
    "next_obs": ("next_obs", "next_observations"),
    "terminated": ("terminated", "terminals", "terminations"),
    "truncated": ("truncated", "timeouts", "truncations"),
    "done": ("done", "dones"),
    **{name: (name,) for name in MASKS},
}

# Doubts, which an env settles.
LIMITS_IN_DONE = "limits in done"  # an episode that reached the time limit counts as terminated
LIMITS_UNMARKED = "limits unmarked"  # the successor of a step at the time limit is made up
UNIT_ACTIONS = "unit actions"  # actions are in [-1, 1], and not in the env's units


def refuse_rows(name: str, bad: np.ndarray, values: np.ndarray, fault: str) -> None:
    if bad.any():
        row = int(bad.reshape(len(bad), -1).any(1).argmax())
        raise UsageError(f"The dataset's {name!r} {fault} in row {row}: {np.array2string(values[row], threshold=12)}.")


def check_columns(columns: Mapping[str, Any]) -> None:
    """Each holds finite numbers, and as many rows as the first."""
    arrays = [each for name, value in columns.items() for each in named(name, value)]
    first = arrays[0]
    for name, array in arrays:
        if array.dtype.kind not in "biuf" or not array.ndim:
            raise UsageError(f"The dataset's {name!r} must be an array of numbers, with a row for each transition.")
        if not len(array):
            raise UsageError(f"The dataset's {name!r} is empty.")
        if len(array) != len(first[1]):
            raise UsageError(f"The dataset's {name!r} has {len(array):,} rows, but {first[0]!r} has {len(first[1]):,}.")
        if array.dtype.kind == "f":
            refuse_rows(name, ~np.isfinite(array), array, "is NaN or infinite")


def _as_arrays(name: str, value: Any) -> Any:
    try:
        return mapped(np.asarray, value)
    except ValueError:
        raise UsageError(f"The rows of the dataset's {name!r} differ in shape.") from None


def _numbers(name: str, array: Any) -> np.ndarray:
    if not isinstance(array, np.ndarray) or array.size != len(array):
        raise UsageError(f"The dataset's {name!r} must have one number in each row.")
    return array.reshape(-1)


def _flags(name: str, array: Any) -> np.ndarray:
    array = _numbers(name, array)
    refuse_rows(name, (array != 0) & (array != 1), array, "is neither true nor false")
    return array.astype(bool)


def from_arrays(source: Mapping[str, Any]) -> Dataset:
    key = {column: found for column, names in NAMES.items() for found in reversed(names) if found in source}
    for column in ("obs", "action", "reward", "terminated"):
        if column not in key and not (column == "terminated" and "done" in key):
            has = ", ".join(map(str, source)) or "nothing"
            raise UsageError(f"The dataset lacks {' or '.join(map(repr, NAMES[column]))}. It has {has}.")
    given = {name: _as_arrays(name, source[name]) for name in key.values()}
    check_columns(given)
    flags = {c: _flags(key[c], given[key[c]]) for c in ("terminated", "truncated", "done") if c in key}
    obs, reward = given[key["obs"]], _numbers(key["reward"], given[key["reward"]]).astype(np.float32)
    truncated = flags.get("truncated", np.zeros(len(reward), bool))
    terminated = flags["terminated"] if "terminated" in flags else flags["done"] & ~truncated
    truncated = truncated | (flags.get("done", terminated) & ~terminated)
    truncated[-1] |= not terminated[-1]
    doubts = (LIMITS_IN_DONE,) if flags.keys() == {"done"} else ()
    masks: Any = {name: given[name] != 0 for name in MASKS if name in given}
    dataset = Dataset(obs, given[key["action"]], reward, None, terminated, truncated, **masks, _doubts=doubts)

    if "next_obs" in key:
        dataset = replace(dataset, next_obs=given[key["next_obs"]])
        return replace(dataset, truncated=truncated | (_jumps(dataset) & ~terminated))
    following = np.arange(len(reward)) + ~(terminated | truncated)
    dataset = replace(dataset, next_obs=mapped(lambda array: array[following], obs))
    if dataset.action_mask is not None and dataset.next_action_mask is None:
        dataset = replace(dataset, next_action_mask=dataset.action_mask[following])
    if flags.keys() in ({"terminated"}, {"done"}):
        dataset = replace(dataset, _doubts=(*doubts, LIMITS_UNMARKED))
    return without(dataset, truncated & ~terminated)


def _jumps(dataset: Dataset) -> np.ndarray:
    """The rows that the next one does not continue."""
    before, after = dict(named("", dataset.obs)), dict(named("", dataset.next_obs))
    if (shapes := [{name: part.shape[1:] for name, part in each.items()} for each in (before, after)])[0] != shapes[1]:
        described = [each.get("", each) for each in shapes]
        raise UsageError(f"The dataset's next observations have shape {described[1]}, unlike its {described[0]}.")
    jumps = np.zeros(len(dataset), bool)
    for name, array in before.items():
        first, second = array[1:], after[name][:-1]
        differs = first != second if first.dtype == second.dtype else np.float32(first) != np.float32(second)
        jumps[:-1] |= differs.any(tuple(range(1, differs.ndim)))
    return jumps


def without(dataset: Dataset, unfinished: np.ndarray) -> Dataset:
    """Drops last steps whose successor is unknown, so that their episodes are cut one step sooner."""
    if unfinished.all():
        raise UsageError("The dataset has no next observations, and no episode is long enough to give any.")
    cut = np.roll(unfinished, -1) & ~dataset.terminated
    return take(replace(dataset, truncated=dataset.truncated | cut), ~unfinished) if unfinished.any() else dataset
