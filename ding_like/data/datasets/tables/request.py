"""``Table``: a table together with the user's account of its columns, and the options for reading it."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.extras import require_extra

PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".xlsx", ".xls", ".xlsm", ".ods")
_OF_ONE_COLUMN = ("reward", "episode", "terminated", "truncated")
_ROLES = ("obs", "action", "next_obs", "time", *_OF_ONE_COLUMN)
_EXAMPLE = "columns={'obs': ['temperature', 'flow'], 'action': ['valve'], 'reward': 'profit'}"
Options = Mapping[str, Any]  # ``missing``, and those of the reader in pandas


def needed(module: str) -> Any:
    return require_extra(module, "tables", "Reading a table")


def is_data_frame(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def has_suffix(source: Any, suffixes: tuple[str, ...]) -> bool:
    """Also before that of a compression, as in ``log.csv.gz``."""
    name = os.fspath(source).lower() if isinstance(source, str | os.PathLike) else ""
    return re.sub(r"\.(gz|bz2|xz|zip)$", "", name).endswith(suffixes)


def is_table(source: Any) -> bool:
    return is_data_frame(source) or has_suffix(source, (".csv", ".tsv", ".tab", ".txt", *PARQUET, *SPREADSHEETS))


@dataclass(frozen=True)
class Table:
    """A source for ``load_dataset``."""

    source: Any
    columns: Mapping[str, Any]
    options: Options

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            raise UsageTypeError(f"Say what the table's columns are, as in load_dataset(table, {_EXAMPLE}).")
        if not (is_data_frame(self.source) or isinstance(self.source, str | os.PathLike)):
            raise UsageTypeError(f"With columns=, give a path or a DataFrame, not {type(self.source).__name__}.")
        if unknown := [key for key in self.columns if key not in (*_ROLES, "words")]:
            raise UsageError(f"columns has the key {unknown[0]!r}, but takes only {', '.join(_ROLES)} and words.")
        if not (self.names("obs") and self.names("action")):
            raise UsageError(f"columns needs 'obs' and 'action', as in {_EXAMPLE}.")
        if several := [role for role in _OF_ONE_COLUMN if len(self.names(role)) > 1]:
            raise UsageError(f"columns[{several[0]!r}] takes one column, not {self.columns[several[0]]!r}.")
        if len(self.names("next_obs")) not in (0, len(self.names("obs"))):
            raise UsageError("columns['next_obs'] needs a column for each of columns['obs'], in the same order.")
        lists = self.words.values() if isinstance(self.words, Mapping) else [None]
        if not all(isinstance(each, list | tuple) for each in lists):
            raise UsageTypeError("columns['words'] lists the words of columns in order: {'valve': ['shut', 'open']}.")
        if others := self.words.keys() - {*self.names("obs"), *self.names("action")}:
            raise UsageError(f"columns['words'] has {others.pop()!r}, which is no column of 'obs' or 'action'.")
        if self.options.get("missing") not in (None, "drop", "hold"):
            raise UsageError(f"missing must be 'drop' or 'hold', not {self.options['missing']!r}.")

    def names(self, role: str) -> list[Any]:
        """Of the columns that have this role. A reward that is a function has none."""
        given = self.columns.get(role)
        if given is None or (role == "reward" and callable(given)):
            return []
        names = [given] if isinstance(given, str | int) else given
        if isinstance(names, set | Mapping) or not hasattr(names, "__iter__"):
            raise UsageTypeError(f"columns[{role!r}] must be a column's name or a list of names, not {given!r}.")
        return list(names)

    @property
    def words(self) -> Mapping[Any, Any]:
        return self.columns.get("words") or {}

    @property
    def all_names(self) -> list[Any]:
        return list(dict.fromkeys(name for role in _ROLES for name in self.names(role)))

    def stored(self) -> dict[str, Any] | None:
        """The columns and the options as plain data, or None if they hold more, such as a function."""
        columns = {role: self.names(role) or value for role, value in self.columns.items() if role != "words"}
        try:
            return json.loads(json.dumps({"columns": columns | {"words": self.words}, "options": self.options}))
        except TypeError:
            return None
