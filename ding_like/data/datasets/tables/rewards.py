"""A table's rewards from a function of the user's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ding_like.data.datasets.tables.reading import find_column, import_pandas
from ding_like.utils.errors import UsageError

RewardFunction = Callable[[Any], Any]


def rewards_by_function(function: RewardFunction, frame: Any, is_last: np.ndarray) -> Any:
    """A Series. The function gets one episode at a time, which ``is_last`` ends, so it cannot read into another."""
    stops = np.flatnonzero(is_last) + 1
    episodes = map(slice, np.r_[0, stops[:-1]], stops)
    return import_pandas().concat([_rewards(function, frame.iloc[rows]) for rows in episodes])


def _rewards(function: RewardFunction, frame: Any) -> Any:
    pd = import_pandas()
    result = _call_with_any_spelling(function, frame.copy(deep=False))
    if np.shape(result) != (len(frame),):
        raise UsageError(
            f"columns['reward'] must give one number for each of the {len(frame):,} rows of the episode that it gets. "
            "For rewards that depend on the whole table, add a column to it, and name that."
        )
    if isinstance(result, pd.Series) and not result.index.isin(frame.index).all():
        result = result.to_numpy()  # one with an index of its own goes by position
    return pd.Series(result, frame.index, name="reward")


def _call_with_any_spelling(function: RewardFunction, frame: Any) -> Any:
    """The function may read further columns, which it finds as ``columns=`` does, whatever their case and spaces."""
    while True:
        try:
            return function(frame)
        except (KeyError, AttributeError) as error:
            name = error.name if isinstance(error, AttributeError) else next(iter(error.args), None)
            if not isinstance(name, str) or name in frame:
                raise
            try:
                frame[name] = frame[find_column(name, list(frame.columns))]
            except UsageError as missing:
                raise UsageError(f"columns['reward'] has failed with {error!r}. {missing}") from error
