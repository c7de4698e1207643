"""Dates and durations as seconds."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

DAY = 86_400.0
YEAR = 365.2425 * DAY
# Zones change their offsets only at multiples of this many seconds.
_QUARTER_HOUR = 900
_FIXED_OFFSET = re.compile(r"(?:UTC)?([+-])([01]\d):?([0-5]\d)")


def seconds_of(times: np.ndarray) -> np.ndarray:
    """NumPy's dates, counted from 1970, or its durations. They are cut to microseconds, so their unit is immaterial."""
    microseconds = times.astype(f"{times.dtype.kind}8[us]", copy=False).view(np.int64)
    return np.where(np.isnat(times), np.nan, microseconds / 1e6)


@cache
def zone_named(name: str) -> tzinfo | None:
    """The zone of a name such as "Europe/Oslo" or "+01:00", if there is one."""
    fixed = _FIXED_OFFSET.fullmatch(name)
    if fixed:
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3]))
        return timezone(-offset if fixed[1] == "-" else offset)
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def offset_at(seconds: float, zone: str) -> float:
    """The seconds that a zone's clock is ahead of UTC at some moment."""
    within_reach = min(max(seconds, -1900 * YEAR), 8000 * YEAR)  # Python's years are 1 to 9999
    moment = datetime.fromtimestamp(within_reach // _QUARTER_HOUR * _QUARTER_HOUR, zone_named(zone))
    return (moment.utcoffset() or timedelta()).total_seconds()


def on_local_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    """Seconds in UTC -> what a clock in the zone shows, which is what hours and weekdays follow."""
    days, day_of_row = np.unique(np.floor(np.nan_to_num(seconds) / DAY) * DAY, return_inverse=True)
    first, last = np.array([(offset_at(day, zone), offset_at(day + DAY, zone)) for day in days.tolist()]).T
    offsets, changing = first[day_of_row], (first != last)[day_of_row] & ~np.isnan(seconds)
    offsets[changing] = [offset_at(moment, zone) for moment in seconds[changing].tolist()]
    return seconds + offsets
