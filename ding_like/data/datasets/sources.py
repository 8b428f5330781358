"""A dataset's source of any kind, together with what the user has stated about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ding_like.data.datasets.tables.request import Table, is_table
from ding_like.utils.errors import UsageError, UsageTypeError

_OF_ANY_SOURCE = ("action_units", "ignore", "time_limit")


@dataclass(frozen=True)
class Reading:
    """A source for ``load_dataset``, with what the user states where it could be read in two ways."""

    source: Any
    action_units: str | None = None
    ignore: str | Sequence[str] = ()
    time_limit: float | None = None

    def __post_init__(self) -> None:
        if self.action_units not in (None, "env", "policy"):
            raise UsageError(f"action_units must be 'env' or 'policy', not {self.action_units!r}.")


def as_source(source: Any, columns: Mapping[str, Any] | None, options: Mapping[str, Any]) -> Any:
    """The arguments of ``load_dataset``, or of an offline agent, as one source."""
    if of_loading := options.keys() & {"observation_space", "action_space", "clip_actions"}:
        raise UsageTypeError(f"{min(of_loading)} is an argument of load_dataset. Pass its result to the agent.")
    stated = {key: value for key, value in options.items() if key in _OF_ANY_SOURCE and value is not None}
    options = {key: value for key, value in options.items() if key not in _OF_ANY_SOURCE}
    if columns is not None or is_table(source):
        source = Table(source, columns, options)  # type: ignore[arg-type]
    elif options:
        raise UsageTypeError(f"{next(iter(options))!r} is no argument here. Only a table takes options for reading.")
    return Reading(source, **stated) if stated else source


def origin_of(source: Any) -> Any:
    """The path or the data that a source reads."""
    return origin_of(source.source) if isinstance(source, Reading | Table) else source
