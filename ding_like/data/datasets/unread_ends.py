"""Finds the columns that nobody reads, but that would part a dataset's episodes otherwise if they were read."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ding_like.data.datasets.columns import Columns

LIKE_AN_END = re.compile("termin|trunc|time.?out|time.?limit|done|last|first|reset|episode|traj", re.IGNORECASE)
_TRUE_END = re.compile("termin|done", re.IGNORECASE)
OF_EPISODES = re.compile("episode(?!.(return|reward|length))|traj", re.IGNORECASE)


def unread_ends(dataset: Columns, entries: Mapping[str, np.ndarray], *, has_true_ends: bool) -> tuple[str, ...]:
    """The names of those ``entries``, all ``LIKE_AN_END``, that disagree with the ends of the dataset's rows."""
    is_last = dataset.terminated | dataset.truncated

    def disagrees(name: str, values: np.ndarray) -> bool:
        if values.ndim == 0 or values.size != len(values):
            return False
        if len(values) != len(is_last):  # it may have an entry for each episode, or for each boundary
            return bool(OF_EPISODES.search(name)) and len(values) - is_last.sum() not in (0, 1)
        readings = _readings(name, values.ravel())
        if _TRUE_END.search(name) and not has_true_ends:
            return any(ends.any() for ends in readings)
        return bool(readings) and all((ends & ~is_last).any() for ends in readings)

    return tuple(name for name, values in entries.items() if disagrees(name, values))


def _readings(name: str, values: Any) -> list[np.ndarray]:
    """The last rows of episodes, for each thing that the column could be."""
    readings = []
    is_number = values.dtype.kind in "biuf"
    if is_number and np.isin(values, (0, 1)).all():  # a flag on an episode's last row, or on its first
        readings += [values == 1, np.roll(values == 1, -1)]
    if OF_EPISODES.search(name):  # a count of steps, or an id
        changes = values[1:] != values[:-1]
        readings.append(np.r_[values[1:] < values[:-1] if is_number and changes.all() else changes, False])
    elif not is_number and not re.search("last|first", name, re.IGNORECASE):  # the cause of an end, among other text
        words, counts = np.unique(values.astype(str), return_counts=True)
        readings.append(values.astype(str) != words[counts.argmax()])
    return readings
