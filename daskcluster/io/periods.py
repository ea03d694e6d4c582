"""Tell whether new times can stand in for those that a model was fitted on."""

import re
from typing import Any

import numpy as np
import pandas as pd

_YEAR = 365.25  # days
_SEASON = 59  # days


def calendar_of(coordinate: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Return times as days, and as years with their fraction; or None if these are no times."""
    _, values, attrs = coordinate
    values = np.asarray(values)
    if match := re.match(r"(month|year)s? since (\d+)-(\d+)", str(attrs.get("units"))):
        elapsed = values / (12 if match[1] == "month" else 1)
        years = int(match[2]) + (int(match[3]) - 1) / 12 + elapsed
        return years * _YEAR, years
    if values.dtype.kind != "M" and not hasattr(values[0], "calendar"):
        return None
    times = list(pd.DatetimeIndex(values) if values.dtype.kind == "M" else values)
    days = [t.toordinal() + (t.hour + t.minute / 60 + t.second / 3600) / 24 for t in times]
    years = np.array([t.year + (t.month - 1 + (t.day - 1) / 30.5) / 12 for t in times])
    return np.array(days), years


def _is_whole(cycles: np.ndarray, tolerance: float) -> bool:
    """Tell whether all are near one whole number."""
    return bool(np.abs(cycles - np.round(cycles.mean())).max() <= tolerance)


def is_like_period(new: Any, fitted: Any) -> bool:
    """Tell whether as many times fall alike in the year, week or day, as their span asks."""
    if (ours := calendar_of(new)) is None or (theirs := calendar_of(fitted)) is None:
        return False
    if len(ours[0]) == 1:
        return True
    days_later, years_later = np.subtract(ours, theirs)
    step = np.abs(np.diff(theirs[0])).min()
    span = np.ptp(theirs[0]) + step
    if step < 1 and not _is_whole(days_later - days_later.round(), step / 2):
        return False
    if span >= _SEASON:
        return _is_whole(years_later, max(0.6 * step, 7) / _YEAR)
    if round(span) in (7, 14):
        return _is_whole(days_later / 7, step / 14) or _is_whole(years_later, 0.5 / _YEAR)
    return _is_whole(days_later, max(step, 1) / 2)
