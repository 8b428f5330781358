"""From a table's rows to a dataset's transitions: values, rewards, and where episodes are cut."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ding_like.data.datasets.arrays import from_arrays
from ding_like.data.datasets.columns import drop_unfinished
from ding_like.data.datasets.dataset import Dataset
from ding_like.data.datasets.tables import cells
from ding_like.data.datasets.tables.reading import FILE, read_frame
from ding_like.data.datasets.tables.request import Table, needed
from ding_like.data.datasets.tables.times import in_time_order
from ding_like.data.datasets.unread_ends import LIKE_AN_END, unread_ends
from ding_like.envs.spaces.column_names import ColumnNames, find_columns
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_MUCH_LOST = 0.2  # of the rows
_EMPTY = "has no value. Pass missing='drop' to cut the log there, or missing='hold' to repeat the value above."
_AT_AN_END = " If the function has no neighbouring row at an episode's end, give it a value there with fillna."
_ALTERNATE = "If the rows of several episodes alternate, sort them by episode."


def from_table(table: Table) -> Dataset:
    frame, table = read_frame(table)
    frame, terminated, cut = _with_ends(frame, table)
    episode = np.r_[0, np.cumsum(terminated | cut)[:-1]]
    options, has_next_obs = table.options, bool(table.names("next_obs"))
    obs, action = table.names("obs"), table.names("action")
    words = {name: found for name in obs + action if (found := cells.words_of(frame[name], table.words.get(name)))}
    like = dict(zip(table.names("next_obs"), obs, strict=False))  # a next observation has the observation's words
    values = {n: cells.values(frame[n], words.get(like.get(n, n)), options) for n in [*obs, *action, *like]}

    # A terminated row without an action holds only the outcome of the row above, which then ends.
    is_final = terminated & (episode == np.r_[-1, episode[:-1]]) & (not has_next_obs)
    is_final &= np.isnan(np.hstack([values[name] for name in action])).all(1)
    terminated, cut = (terminated & ~is_final) | np.roll(is_final, -1), cut | is_final
    # The last row before a cut gives only the next observation of the row above.
    is_step = terminated | ~cut | has_next_obs

    def filled(column: Any, part: np.ndarray, is_needed: Any, fault: str = _EMPTY) -> np.ndarray:
        if not options.get("missing") and (is_empty := np.isnan(part).any(1) & is_needed).any():
            cells.refuse_cell(column, is_empty, fault)
        is_held = options.get("missing") == "hold"
        return needed("pandas").DataFrame(part).groupby(episode).ffill().to_numpy() if is_held else part

    observed = {*obs, *like}
    values = {name: filled(frame[name], part, is_step | (name in observed)) for name, part in values.items()}
    arrays = {"action": np.hstack([values[name] for name in action])}
    for role in ("obs", "next_obs")[: 1 + has_next_obs]:
        arrays[role] = np.hstack([_one_hot(values[n], words.get(like.get(n, n))) for n in table.names(role)])
    if callable(function := table.columns.get("reward")):
        episodes = cells.as_read(frame, values, words, options).groupby(episode)
        column = needed("pandas").concat([_rewards(function, rows) for _, rows in episodes])
        arrays["reward"] = filled(column, cells.numbers(column, options)[:, None], is_step, _EMPTY + _AT_AN_END)
    for name in table.names("reward"):  # that of a final observation belongs to the step that led there
        reward = cells.numbers(frame[name], options)
        reward = reward + np.roll(np.nan_to_num(reward) * is_final, -1)
        arrays["reward"] = filled(frame[name], reward[:, None], is_step)

    # A step is unknown if a value of its own is, or the observation that follows it.
    unknown = np.any([np.isnan(array).any(1) for array in arrays.values()], axis=0) | ~is_step
    if not has_next_obs:
        arrays["next_obs"] = arrays["obs"][np.arange(len(frame)) + (episode == np.r_[episode[1:], -1])]
        unknown |= np.isnan(arrays["next_obs"]).any(1) & ~terminated
    if unknown.all():
        raise UsageError(f"No row of the table is followed by the next of its episode. {_ALTERNATE}")
    if unknown.mean() > _MUCH_LOST:
        log.warning(f"{unknown.sum():,} of the table's {len(unknown):,} rows give no transition. {_ALTERNATE}")
    elif lacking := (unknown & is_step).sum():
        log.info(f"{lacking:,} of the table's {len(unknown):,} rows are left out for lack of a value.")
    arrays = {name: np.nan_to_num(array).astype(np.float32) for name, array in arrays.items()}
    dataset = from_arrays(arrays | {"terminated": terminated, "truncated": cut & ~terminated})

    unread = frame.drop(columns=table.all_names).items()
    marks = {str(name): cells.marks(column, options) for name, column in unread if LIKE_AN_END.search(str(name))}
    cure = "Name it in columns=, as 'episode', 'terminated' or 'truncated'"
    doubts = unread_ends(dataset, marks, cure, has_true_ends=bool(table.names("terminated")))
    doubts |= _lost_outcomes(dataset.reward[~unknown], dataset.reward[~is_step & ~is_final], table)
    stated = {*table.words, *(name for name in words if getattr(frame[name].dtype, "ordered", False))}
    unordered = [str(name) for name in words if len(words[name]) > 1 and name not in stated]
    sizes = {str(name): part.shape[1] for name, part in values.items() if part.shape[1] > 1}
    by_text = {str(name): each for name, each in words.items()}
    names = ColumnNames([*map(str, obs)], [*map(str, action)], by_text, unordered, sizes)
    dataset = replace(dataset, doubts=doubts, column_names=names, action_space=_space_of_words(names))
    return drop_unfinished(dataset, unknown)


def _with_ends(frame: Any, table: Table) -> tuple[Any, np.ndarray, np.ndarray]:
    """The frame with its oldest row first, the rows that are terminated, and those after which the log is cut."""
    episode, time, never = table.names("episode"), table.names("time"), np.zeros(len(frame), bool)
    for name in episode:  # before the rows may be reversed
        frame[name] = (frame[name] if frame[name].dtype.kind in "iuf" else cells.text_of(frame[name])).ffill()
    frame, is_gap = in_time_order(frame, time, table.options) if time else (frame, never)
    is_last = np.r_[np.diff(frame[episode[0]].factorize()[0]) != 0 if episode else never[1:], True]

    def flags(role: str) -> np.ndarray:
        return cells.flags(frame[table.names(role)[0]], table.options) if table.names(role) else never

    truncated = flags("truncated")
    terminated = is_last & ~truncated if episode and table.names("terminated") == episode else flags("terminated")
    if gaps := (is_gap & ~(is_last | truncated | terminated)).sum():
        log.info(f"The log is cut at {gaps:,} gaps in {time[-1]!r}.")
    if FILE in frame and not time:  # only a time shows that a file goes on from another, since each may count anew
        is_gap = np.r_[np.diff(frame[FILE]) != 0, False]
    return frame, terminated, is_last | truncated | is_gap


def _one_hot(values: np.ndarray, words: list[str] | None) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, values == np.arange(len(words))) if words else values


def _rewards(function: Any, frame: Any) -> Any:
    """The function gets one episode at a time, so it cannot read into another."""
    pd, index = needed("pandas"), frame.index
    try:
        result = function(frame)
    except (KeyError, AttributeError) as error:  # it finds further columns as `columns=` does, in any letter case
        name = error.name if isinstance(error, AttributeError) else next(iter(error.args), None)
        if not isinstance(name, str) or name in frame:
            raise
        return _rewards(function, frame.assign(**{name: frame[next(iter(find_columns([name], frame.columns)))]}))
    if np.shape(result) != index.shape:
        raise UsageError(
            f"columns['reward'] must give one number for each of the {len(index):,} rows of the episode that it gets. "
            "For rewards that depend on the whole table, add a column to it, and name that."
        )
    labels = result.index if isinstance(result, pd.Series) else index
    if index[0] > index[-1] == 0 and labels.equals(pd.RangeIndex(len(index))):  # new ones, or the table's, sorted
        raise UsageError("With the newest row first, columns['reward'] must keep the index it gets, or give an array.")
    has_own_index = not labels.isin(index).all()
    return pd.Series(result.to_numpy() if has_own_index else result, index, name="reward")


def _lost_outcomes(kept: np.ndarray, lost: np.ndarray, table: Table) -> dict[str, str]:
    """A step without a next observation is dropped. That is harmless only if its reward is one like the others."""
    lost, names = lost[lost != 0], table.names("reward")
    differs = not np.ptp(kept) and (len(kept) > 3 or not kept[0]) and (lost != kept[0]).any()
    # A column's stand out if they are thrice the others on average, and either most of all reward or its peaks.
    least_share = max(0.2 if (abs(lost) > abs(kept).max()).any() else 1, 3 * len(lost) / len(kept))
    is_large = names and abs(lost).sum() > least_share * abs(kept).sum()
    doubt = (
        "has outcomes in the last rows of episodes, which would be dropped for lack of a next observation. If the "
        "episodes truly end there, name a column of flags, or the episode's own, as columns['terminated']"
    )
    return {str([*names, "reward"][0]): doubt} if differs or is_large else {}


def _space_of_words(names: ColumnNames) -> spaces.Space | None:
    sizes = [len(names.words[name]) for name in names.action if name in names.words]
    if sizes and len(sizes) < len(names.action):
        raise UsageError(
            f"Of the actions {names.action}, some are words and some numbers, which no offline agent can learn. "
            "If the numbers are a few settings, list those in columns['words']."
        )
    return None if not sizes else spaces.MultiDiscrete(sizes) if len(sizes) > 1 else spaces.Discrete(sizes[0])
