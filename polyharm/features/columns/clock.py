"""Dates and durations as seconds."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

DAY = 86_400.0
YEAR = 365.2425 * DAY
# Zones change their offsets only at multiples of this many seconds.
_QUARTER_HOUR = 900
_FIXED_OFFSET = re.compile(r"(?:UTC)?([+-])([01]\d):?([0-5]\d)")


def seconds_of(times: np.ndarray) -> np.ndarray:
    """NumPy's dates, counted from 1970, or its durations. They are cut to microseconds, so their unit is immaterial."""
    if times.dtype.kind == "M":
        times = times.astype("datetime64[us]") - np.datetime64(0, "us")
    return times.astype("timedelta64[us]") / np.timedelta64(1, "s")


def seconds_since_1970(moment: datetime) -> float:
    """A moment without a zone is counted as if it were in UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def zone_named(name: str) -> tzinfo:
    """The zone of a name such as "Europe/Oslo" or "+01:00"."""
    fixed = _FIXED_OFFSET.fullmatch(name)
    if fixed:
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3]))
        return timezone(-offset if fixed[1] == "-" else offset)
    return UTC if name == "UTC" else ZoneInfo(name)


def storable_zone(name: str) -> str:
    """The name, or "UTC" for a zone that can't be found again by its name."""
    try:
        zone_named(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return "UTC"
    return name


def on_local_clock(seconds: np.ndarray, zone_name: str) -> np.ndarray:
    """Seconds in UTC -> what a clock in the zone shows, which is what hours and weekdays follow."""
    zone = zone_named(zone_name)
    within_reach = np.clip(np.nan_to_num(seconds), -1900 * YEAR, 8000 * YEAR)  # Python's years are 1 to 9999
    quarters, position = np.unique(within_reach // _QUARTER_HOUR, return_inverse=True)
    offsets = [datetime.fromtimestamp(quarter * _QUARTER_HOUR, zone).utcoffset() for quarter in quarters.tolist()]
    return seconds + seconds_of(np.array(offsets, dtype="timedelta64[us]"))[position]
