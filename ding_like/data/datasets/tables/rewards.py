"""A table's rewards from a function of the user's."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ding_like.data.datasets.tables.reading import find_column, import_pandas
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

RewardFunction = Callable[[Any], Any]

_TRIED_EPISODES = 8


def rewards_by_function(function: RewardFunction, frame: Any, is_last: np.ndarray, is_step: np.ndarray) -> Any:
    """A Series, of the whole table or, if the function would read from one episode into the next, of each by itself.

    ``is_last`` marks the rows that end an episode, and ``is_step`` those whose reward is used.
    """
    rewards = _rewards(function, frame)
    stops = np.flatnonzero(is_last) + 1
    episodes = list(map(slice, np.r_[0, stops[:-1]], stops))
    # An episode whose last reward is used shows most. The table's own first and last rows have no neighbour to misread.
    tried = sorted(episodes[:-1], key=lambda rows: not is_step[rows][-1])[:_TRIED_EPISODES] + episodes[1:][-1:]
    if any(_reads_beyond(function, frame.iloc[rows], rewards.iloc[rows], is_step[rows]) for rows in tried):
        log.info("columns['reward'] reads neighbouring rows, so it is given one episode at a time.")
        return import_pandas().concat([_rewards(function, frame.iloc[rows]) for rows in episodes])
    return rewards


def _reads_beyond(function: RewardFunction, episode: Any, rewards: Any, is_step: np.ndarray) -> bool:
    """Whether an episode by itself has other rewards at an end only. A mean of the whole table changes them all."""
    with contextlib.suppress(Exception):  # it may work only on the whole table
        alone = _rewards(function, episode).to_numpy(float)
        differs = is_step & ~np.isclose(alone, rewards.to_numpy(float), equal_nan=True)
        return bool((differs[0] or differs[-1]) and len(differs) > 1 and differs.mean() <= 0.5 < is_step.mean())
    return False


def _rewards(function: RewardFunction, frame: Any) -> Any:
    pd = import_pandas()
    result = _call_with_any_spelling(function, frame.copy(deep=False))
    if np.shape(result) != (len(frame),):
        raise UsageError(f"columns['reward'] must give one number for each of the {len(frame):,} rows.")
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
