"""From a table's rows to a dataset's transitions: values, rewards, and where episodes are cut."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ding_like.data.datasets.arrays import from_arrays
from ding_like.data.datasets.columns import drop_unfinished
from ding_like.data.datasets.dataset import Dataset
from ding_like.data.datasets.tables import cells
from ding_like.data.datasets.tables.reading import import_pandas, read_frame
from ding_like.data.datasets.tables.request import Table
from ding_like.data.datasets.tables.rewards import rewards_by_function
from ding_like.data.datasets.unread_ends import LIKE_AN_END, unread_ends
from ding_like.envs.spaces.column_names import ColumnNames
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_GAP = 1.5  # times the usual interval, so that jitter is none and one lost row is one
_MUCH_LOST = 0.2  # of the rows
_EMPTY = "is empty. Pass missing='drop' to cut the log there, or missing='hold' to repeat the value above."
_AT_AN_END = " If the function has no neighbouring row at an episode's end, give it a value there with fillna."


def from_table(table: Table) -> Dataset:
    frame = read_frame(table)
    for name in table.names("episode"):  # before the rows may be reversed
        frame[name] = cells.filled_down(frame[name])
    frame, is_gap = _in_time_order(frame, table)
    rows = _Rows(frame, table, is_gap)
    dataset = rows.transitions()
    obs, action = ([*map(str, table.names(role))] for role in ("obs", "action"))
    names = ColumnNames(obs, action, rows.words, rows.unordered)
    return replace(dataset, column_names=names, action_space=_space_of_words(names))


def _space_of_words(names: ColumnNames) -> spaces.Space | None:
    sizes = [len(names.words[name]) for name in names.action if name in names.words]
    if sizes and len(sizes) < len(names.action):
        raise UsageError(
            f"Of the actions {names.action}, some are words and some numbers, which no offline agent can learn. "
            "If the numbers are a few settings, list those in columns['words']."
        )
    return None if not sizes else spaces.MultiDiscrete(sizes) if len(sizes) > 1 else spaces.Discrete(sizes[0])


def _in_time_order(frame: Any, table: Table) -> tuple[Any, np.ndarray]:
    """The frame with its oldest row first, and for each row whether a gap follows it."""
    if not table.names("time"):
        return frame, np.zeros(len(frame), bool)
    column = frame[table.names("time")[0]]
    readings = cells.time_readings(column, table.options)
    if np.isnan(readings[0]).any() and not table.options.get("missing"):
        cells.refuse_cell(column, np.isnan(readings[0]), "is empty. Pass missing='drop' to cut the log there.")
    intervals = [np.diff(reading) for reading in readings]
    usual = [np.nanmedian(each) if np.isfinite(each).any() else 0 for each in intervals]
    if not all(usual):
        raise UsageError(
            f"In most rows, {column.name!r} does not advance. If the rows of several episodes alternate, sort them by "
            "episode. If a spreadsheet has dropped the seconds, leave 'time' out of columns=."
        )
    gaps = [~((each / step > 0) & (each / step <= _GAP)) for each, step in zip(intervals, usual, strict=True)]
    if (differs := gaps[0] != gaps[-1]).any():
        fault = "follows a gap or not, depending on whether the day comes first. Pass dayfirst=True or dayfirst=False."
        cells.refuse_cell(column, np.r_[False, differs], fault)
    if usual[0] < 0:
        log.info("The table has its newest row first, so it is read from the bottom.")
        return frame.iloc[::-1], np.r_[gaps[0][::-1], False]
    return frame, np.r_[gaps[0], False]


class _Rows:
    """The named columns of a frame as arrays.

    ``words`` gets the options of those that hold words, and ``unordered`` the names of those whose order is unstated.
    """

    def __init__(self, frame: Any, table: Table, is_gap: np.ndarray) -> None:
        self._frame = frame
        self._table = table
        self.words: dict[str, list[str]] = {}
        self.unordered: list[str] = []
        self._terminated = self._flags("terminated")
        self._cut = self._flags("truncated")
        self._cut[-1] = True
        for name in table.names("episode"):
            self._cut[:-1] |= np.diff(import_pandas().factorize(frame[name])[0]) != 0
        if gaps := int((is_gap & ~self._cut & ~self._terminated).sum()):
            log.info(f"The log is cut at {gaps:,} gaps in {table.names('time')[0]!r}.")
        self._cut |= is_gap
        self._is_last = self._cut | self._terminated  # of its episode
        if not table.names("next_obs"):
            self._move_ends_off_final_observations()

    def _move_ends_off_final_observations(self) -> None:
        """A terminated row without an action or a reward holds only the outcome of the row above, which then ends."""
        step_columns = self._table.names("action") + self._table.names("reward")
        is_bare = np.all([cells.is_empty(self._frame[name]) for name in step_columns], axis=0)
        is_final = self._terminated & is_bare & ~np.roll(self._is_last, 1)
        self._terminated = (self._terminated & ~is_final) | np.roll(is_final, -1)
        self._cut |= is_final

    def transitions(self) -> Dataset:
        table = self._table
        has_next_obs = bool(table.names("next_obs"))
        every = np.ones(len(self._frame), bool)
        # The last row before a cut gives only the next observation of the row above.
        is_step = every if has_next_obs else self._terminated | ~self._cut
        arrays = {"obs": self._obs("obs", every), "action": np.stack(self._columns("action", is_step), 1)}
        arrays |= {"next_obs": self._obs("next_obs", every)} if has_next_obs else {}
        if table.columns.get("reward") is not None:
            arrays["reward"] = self._values(self._reward_column(), None, is_step)

        def is_empty(name: str) -> np.ndarray:
            return np.isnan(arrays[name]).reshape(len(every), -1).any(1)

        # A step is unknown if a value of its own is, or the observation that follows it.
        unknown = np.any([is_empty(name) for name in arrays], axis=0)
        if not has_next_obs:
            unknown |= ~is_step | (np.roll(is_empty("obs"), -1) & ~self._terminated)
            arrays["next_obs"] = arrays["obs"][np.arange(len(every)) + ~self._is_last]
        if unknown.all():
            raise UsageError(
                "No row of the table is followed by the next of its episode. If the rows of several episodes "
                "alternate, sort them by episode."
            )
        if unknown.mean() > _MUCH_LOST:
            log.warning(
                f"{unknown.sum():,} of the table's {len(unknown):,} rows give no transition: each is the last before "
                "a cut or lacks a value. If the rows of several episodes alternate, sort them by episode."
            )
        elif lacking := (unknown & is_step).sum():
            log.info(f"{lacking:,} of the table's {len(unknown):,} rows are left out for lack of a value.")
        arrays = {name: np.nan_to_num(array).astype(np.float32) for name, array in arrays.items()}
        dataset = from_arrays(arrays | {"terminated": self._terminated, "truncated": self._cut & ~self._terminated})
        unread = {
            str(name): cells.marks(column, table.options)
            for name, column in self._frame.items()
            if name not in table.all_names and LIKE_AN_END.search(str(name))
        }
        unread_names = unread_ends(dataset, unread, has_true_ends=bool(table.names("terminated")))
        return drop_unfinished(replace(dataset, unread_ends=unread_names), unknown)

    def _flags(self, role: str) -> np.ndarray:
        names = self._table.names(role)
        return cells.flags(self._frame[names[0]], self._table.options) if names else np.zeros(len(self._frame), bool)

    def _obs(self, role: str, needed: np.ndarray) -> np.ndarray:
        parts = []
        for name, values in zip(self._table.names("obs"), self._columns(role, needed), strict=True):
            part = values[:, None]
            if words := self.words.get(str(name)):
                part = np.where(np.isnan(part), np.nan, part == np.arange(len(words)))
            parts.append(part)
        return np.hstack(parts)

    def _columns(self, role: str, needed: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self._table.names(role), self._table.names(role.removeprefix("next_")), strict=True)
        return [self._values(self._frame[name], self._words_of(like), needed) for name, like in pairs]

    def _words_of(self, name: Any) -> list[str] | None:
        column = self._frame[name]
        if name in self._table.words:
            self.words[str(name)] = [str(word) for word in self._table.words[name]]
        elif str(name) not in self.words and cells.holds_words(column):
            words = self.words[str(name)] = cells.words_in(column)
            if len(words) > 1 and not cells.states_order(column):
                self.unordered.append(str(name))
        return self.words.get(str(name))

    def _values(self, column: Any, words: list[str] | None, needed: np.ndarray) -> np.ndarray:
        """NaN where a cell is empty, which in a ``needed`` row takes the option ``missing``."""
        options = self._table.options
        values = cells.word_indices(column, words) if words else cells.numbers(column, options)
        if options.get("missing") == "hold":
            episode = np.r_[0, np.cumsum(self._is_last)[:-1]]
            return import_pandas().Series(values).groupby(episode).ffill().to_numpy()
        if not options.get("missing") and (is_empty := np.isnan(values) & needed).any():
            is_computed = column.name == "reward" and callable(self._table.columns.get("reward"))
            cells.refuse_cell(column, is_empty, _EMPTY + _AT_AN_END * is_computed)
        return values

    def _reward_column(self) -> Any:
        reward = self._table.columns["reward"]
        if not callable(reward):
            return self._frame[self._table.names("reward")[0]]
        # The columns as the dataset has them: with one spelling of each word, and with empty cells held.
        frame = self._frame.copy(deep=False)
        for name in self._table.names("obs") + self._table.names("action"):
            words = self.words.get(str(name))
            values = self._values(frame[name], words, np.zeros(len(frame), bool))
            if not words:
                frame[name] = values
            elif frame[name].dtype.kind not in "biuf":
                frame[name] = import_pandas().Series(values, frame.index).map(dict(enumerate(words)))
        return rewards_by_function(reward, frame, self._is_last)
