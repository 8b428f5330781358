"""Checks a dataset against an env's spaces, and settles what its source left open."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ding_like.data.datasets.arrays import LIMITS_IN_DONE, LIMITS_UNMARKED, UNIT_ACTIONS, refuse_rows, without
from ding_like.data.datasets.dataset import MASKS, Dataset, episode_starts
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.tree import categories, leaves, put_together, value_at
from ding_like.utils.errors import UsageError
from ding_like.utils.log import warn_once

_TOLERANCE = 1e-4  # of an action's range, for rounding


def fitted(
    dataset: Dataset, observation_space: Space | None, action_space: Space | None, time_limit: int | None = None
) -> Dataset:
    """With the shapes and dtypes of the spaces that are given."""
    if observation_space is not None and action_space is not None:
        _check_stated(dataset, EnvSpaces(observation_space, action_space, dataset.frames))
    if observation_space is not None:
        columns = {name: _column(name, dataset[name], observation_space) for name in ("obs", "next_obs")}
        dataset = replace(dataset, **columns, observation_space=observation_space)
    if action_space is not None:
        action, doubts = dataset.action, tuple(doubt for doubt in dataset._doubts if doubt != UNIT_ACTIONS)
        if doubts != dataset._doubts and isinstance(action_space, spaces.Box):
            unit = _column("action", action, spaces.Box(-np.inf, np.inf, action_space.shape))
            action = Actions(action_space, scale=True).split(unit)[0]
            if not np.array_equal(action, unit):
                warn_once(f"The dataset has DI-engine's layout, so its actions were stretched over {action_space}.")
        action = _column("action", action, action_space)
        dataset = replace(dataset, action=action, action_space=action_space, _doubts=doubts)
        _check_masks(dataset, Actions(action_space))
    return _with_limits(dataset, time_limit) if time_limit else dataset


def _check_stated(dataset: Dataset, wanted: EnvSpaces) -> None:
    if dataset.observation_space is not None and dataset.action_space is not None:
        stated = EnvSpaces(dataset.observation_space, dataset.action_space, dataset.frames)
        if (theirs := stated.summary(masks=False)) != (ours := wanted.summary(masks=False)):
            raise UsageError(f"The dataset has {theirs}, but the env has {ours}.")


def _column(column: str, value: Any, space: Space) -> Any:
    parts = []
    for path, leaf in leaves(space):
        name = "/".join(map(str, (column, *path)))
        try:
            array = value_at(value, path) if isinstance(value, dict | tuple) or not path else None
        except ValueError:
            array = None
        if not isinstance(array, np.ndarray):
            raise UsageError(f"The dataset has no array {name!r}, though the space {space} has such a part.")
        parts.append(_leaf(name, array, leaf, bounded=column == "action"))
    return put_together(space, parts)


def _leaf(name: str, array: np.ndarray, space: Any, *, bounded: bool) -> np.ndarray:
    """Many envs overstep the bounds of their observations, so only those of actions are held to."""
    if [n for n in array.shape[1:] if n != 1] != [n for n in space.shape if n != 1]:
        raise UsageError(f"The dataset's {name!r} has rows of shape {array.shape[1:]}, but the space is {space}.")
    array, fault = array.reshape(-1, *space.shape), f"lies outside the space {space}"
    if space.dtype.kind != "f" and array.dtype.kind == "f":
        refuse_rows(name, array % 1 != 0, array, fault)
    if not isinstance(space, spaces.Box):
        start, count = categories(space) or (0, 2)
        flat = array.reshape(len(array), -1)
        refuse_rows(name, (flat < start) | (flat >= start + count), array, fault)
    elif bounded or (space.dtype.kind != "f" and array.dtype != space.dtype):
        slack = _TOLERANCE * np.nan_to_num(np.float64(space.high) - space.low, posinf=1)
        refuse_rows(name, (array < space.low - slack) | (array > space.high + slack), array, fault)
    return array.astype(space.dtype, copy=False)


def _check_masks(dataset: Dataset, actions: Actions) -> None:
    for name in MASKS:
        if (mask := dataset[name]) is not None and mask.shape[1:] != (sum(actions.discrete_sizes),):
            raise UsageError(
                f"The dataset's {name!r} needs {sum(actions.discrete_sizes)} entries a row, not {mask.shape[1:]}."
            )
    if dataset.action_mask is not None:
        taken = (
            actions.from_env(dataset.action)
            .reshape(len(dataset), -1)[:, : len(actions.discrete_sizes)]
            .astype(np.int64)
        )
        allowed = np.take_along_axis(dataset.action_mask, taken + np.cumsum([0, *actions.discrete_sizes[:-1]]), 1)
        refuse_rows("action", ~allowed, taken, "is forbidden by 'action_mask'")


def _with_limits(dataset: Dataset, time_limit: int) -> Dataset:
    doubts, starts = dataset._doubts, episode_starts(dataset)
    dataset = replace(dataset, _doubts=tuple(set(doubts) - {LIMITS_IN_DONE, LIMITS_UNMARKED}))
    steps = np.arange(1, len(dataset) + 1) - np.repeat(starts, np.diff(starts, append=len(dataset)))
    at_limit = steps % time_limit == 0
    if LIMITS_IN_DONE in doubts:
        cut = at_limit & dataset.terminated
        dataset = replace(dataset, terminated=dataset.terminated & ~cut, truncated=dataset.truncated | cut)
        return without(dataset, cut) if LIMITS_UNMARKED in doubts else dataset
    return without(dataset, at_limit & ~dataset.terminated) if LIMITS_UNMARKED in doubts else dataset


def with_spaces(dataset: Dataset) -> Dataset:
    """Where neither the source nor an env states a space, the data must do, and the user is told."""
    if LIMITS_IN_DONE in dataset._doubts and dataset.terminated.any():
        warn_once("The dataset has only 'done', so time limits count as true ends. Give an env, or 'truncated'.")
    observation_space, action_space = dataset.observation_space, dataset.action_space
    if action_space is None:
        action_space = _guess(dataset.action, _action_leaf)
        warn_once(f"The dataset states no action space. Taking {action_space}; load_dataset(action_space=) sets it.")
    return fitted(
        dataset,
        _guess(dataset.obs, _observation_leaf) if observation_space is None else observation_space,
        action_space,
    )


def _guess(value: Any, leaf: Any) -> Space:
    if isinstance(value, dict):
        return spaces.Dict([(key, _guess(part, leaf)) for key, part in value.items()])
    return spaces.Tuple(_guess(part, leaf) for part in value) if isinstance(value, tuple) else leaf(value)


def _observation_leaf(array: np.ndarray) -> Space:
    if array.dtype == np.uint8:
        return spaces.Box(0, 255, array.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, array.shape[1:])


def _action_leaf(array: np.ndarray) -> Space:
    low, high = array.min(0), array.max(0)
    if array.dtype.kind == "f":
        reach = np.maximum(np.maximum(-low, high), 1).astype(np.float32).reshape(array.shape[1:] or 1)
        return spaces.Box(-reach, reach)
    start, high = np.minimum(low, 0).astype(np.int64), high.astype(np.int64)
    if math.prod(array.shape[1:]) == 1:
        return spaces.Discrete(high.item() - start.item() + 1, start=start.item())
    return spaces.MultiDiscrete(high - start + 1, start=start)
