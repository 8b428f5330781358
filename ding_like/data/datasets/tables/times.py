"""A table's times, as loggers write them, and the gaps between them."""

import re
from typing import Any

import numpy as np

from ding_like.data.datasets.tables import cells
from ding_like.data.datasets.tables.request import Options, needed
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_GAP = 1.5  # times the usual interval, so that jitter is none and one lost row is one
_DAY = 86_400
# The clock is read apart from the date, since no parser of dates takes 24:00, or a midnight that lacks its clock.
_CLOCK = re.compile(
    r"(?i)T?(?<![\d/.-])(?P<hours>\d+):(?P<minutes>\d\d?(?:\.\d+)?)(?::(?P<seconds>\d\d?(?:[.,]\d+)?))?"
    r"(?:\s*(?P<half>[ap])\.?m\.?)?\s*(?:Z|UTC|[a-z]{2,3}T\b)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?"
)


def in_time_order(frame: Any, names: list[Any], options: Options) -> tuple[Any, np.ndarray]:
    """The frame with its oldest row first, and for each row whether a gap follows it."""
    column = frame[names[-1]]
    for name in reversed(names[:-1]):  # a date may stand only in the first row of its day
        clock = cells.text_of(column).str.removeprefix("0 days ")
        column = (cells.text_of(frame[name]).ffill() + " " + clock).rename(column.name)
    readings = _readings(column, options)
    if np.isnan(readings[0]).any() and not options.get("missing"):
        cells.refuse_cell(column, np.isnan(readings[0]), "is empty. Pass missing='drop' to cut the log there.")
    intervals = [np.diff(reading) for reading in readings]
    usual = [np.nanmedian(each) if np.isfinite(each).any() else 0 for each in intervals]
    if not all(usual):
        raise UsageError(
            f"In most rows, {column.name!r} does not advance. If the rows of several episodes alternate, sort them by "
            "episode. If a spreadsheet has dropped the seconds, leave 'time' out of columns=."
        )
    gaps = [~((each / step > 0) & (each / step <= _GAP)) for each, step in zip(intervals, usual, strict=True)]
    if (differs := np.any(np.array(gaps) != gaps[0], axis=0)).any():
        fault = "follows a gap or not, by the date's order. Pass dayfirst=True, dayfirst=False or date_format=."
        cells.refuse_cell(column, np.r_[False, differs], fault)
    if usual[0] < 0:
        log.info("The table has its newest row first, so it is read from the bottom.")
        return frame.iloc[::-1], np.r_[gaps[0][::-1], False]
    return frame, np.r_[gaps[0], False]


def _readings(column: Any, options: Options) -> list[np.ndarray]:
    """The times as numbers, NaN where empty. Dates such as 01/02/2024 can have two readings."""
    if column.dtype.kind in "mM":
        return [(column - column.min()).dt.total_seconds().to_numpy()]
    text, stated = cells.text_of(column), options.get("date_format")
    if text.dropna().str.fullmatch(r"20\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?").all():  # as in 202603010800
        stated = stated or "%Y%m%d%H%M%S"[: text.fillna("").str.len().max() - 2]
    if not stated and (column.dtype.kind in "iuf" or text.dropna().str.fullmatch(r"\[?[-+]?[\d,]*\.?\d+\]?").all()):
        return [cells.numbers(column, options)]
    readings = [_seconds(text, stated or "ISO8601")]
    is_given = text.notna().to_numpy()
    if np.isnan(readings[0][is_given]).any() and not stated:
        readings = _dates_and_clocks(text, options.get("dayfirst"))
    unread = [np.isnan(reading) & is_given for reading in readings]
    if whole := [reading for reading, bad in zip(readings, unread, strict=True) if not bad.any()]:
        return whole
    fault = "is no time like the others. Pass date_format= or, for a last row of totals, skipfooter=1."
    cells.refuse_cell(column, min(unread, key=np.sum), fault)


def _seconds(text: Any, form: str) -> np.ndarray:
    times = needed("pandas").to_datetime(text, format=form, errors="coerce", utc=True)
    return (times - times.min()).dt.total_seconds().to_numpy()


def _dates_and_clocks(text: Any, dayfirst: bool | None) -> list[np.ndarray]:
    """A reading for each form that the dates may have. It is NaN where they do not have it."""
    parts = text.str.extract(_CLOCK)
    numbers = parts.drop(columns="half").replace(",", ".", regex=True).astype(float)
    hours, minutes, seconds, zone, zone_minutes = numbers.fillna(0).to_numpy().T
    hours = np.where(parts.half.notna(), hours % 12 + 12 * parts.half.isin(["p", "P"]), hours)
    clock = 3600 * (hours - zone) + 60 * (minutes - np.copysign(zone_minutes, zone)) + seconds
    codes, dates = text.str.replace(_CLOCK, " ", regex=True).str.strip(" ,:+_.日").factorize()
    if list(dates) == [""]:  # a clock alone starts again at midnight, unless it counts on
        clock[codes >= 0] = np.unwrap(clock[codes >= 0], period=_DAY if clock.max() <= _DAY else 4 * clock.max())
        return [np.where(codes >= 0, clock, np.nan)]
    short_iso = ["%y/%m/%d"] * int(dayfirst is None and dates.str.contains("-").any())
    dates = dates.to_series().str.replace(r"(?<=\d)(?:[-.年月] ?| )(?=\d)", "/", regex=True)
    year = "/2000" if dates.str.fullmatch("0?2/29|29/0?2").any() else "/2001"  # for dates that have none
    dates = dates.mask(dates.str.fullmatch(r"\d\d?/\d\d?"), dates + year)
    orders = {None: ("%m/%d/", "%d/%m/"), False: ("%m/%d/",), True: ("%d/%m/",)}[dayfirst]
    forms = ["%Y/%m/%d", "%Y%m%d", *short_iso, *(order + digits for order in orders for digits in ("%Y", "%y"))]
    days = [_seconds(dates, form) for form in forms]
    if dates.str.contains("[a-zA-Z]").any():  # names of months, or durations such as "2 days"
        spans = needed("pandas").to_timedelta(dates.replace("", "0"), errors="coerce").dt.total_seconds().to_numpy()
        days = [_seconds(dates, "mixed") if np.isnan(spans).any() else spans]
    return [np.r_[each, np.nan][codes] + clock for each in days]
