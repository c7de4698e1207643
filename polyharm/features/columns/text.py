"""How a cell is spelled, and the casts from text to numbers, truth values, dates and durations."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

_GAPS = frozenset(("", "-", "--", "–", "—", ".", "?", "#n/a", "<na>", "n/a", "na", "nan", "nat", "none", "null"))
_TRUTHS = {"false": 0.0, "true": 1.0}
_DURATION = re.compile(r"(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


def spelling(value: Any) -> str | None:
    """A cell as text that is the same for equal values of any type, or None if it is no kind of value that we know."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", " ".join(value.split()))
        return text.lower() if text.lower() in _TRUTHS else text
    if is_null(value):
        return ""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[us]"))
    if isinstance(value, timedelta | np.timedelta64):
        seconds = np.timedelta64(value, "us").item().total_seconds()
        minutes, rest = divmod(abs(seconds), 60)
        return f"{'-' if seconds < 0 else ''}{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}"
    if is_number(value):
        is_whole = isinstance(value, Integral) or float(value).is_integer()
        return str(int(value)) if is_whole else repr(float(value))
    if hasattr(value, "start_time"):  # a period of pandas
        return spelling(value.start_time)
    return str(value) if type(value).__name__ in ("Interval", "UUID") else None


def is_null(value: Any) -> bool:
    """Whether an object is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_number(value: Any) -> bool:
    """Whether an object is a real number or a boolean."""
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_gap(text: str) -> bool:
    """Whether text is a usual mark for a missing value."""
    return text.lower() in _GAPS


def number_in(text: str) -> float | None:
    """The number that text gives, with 1 for true and 0 for false."""
    try:
        return None if "_" in text else float(text.replace("−", "-"))  # Python alone groups digits with "_"
    except ValueError:
        return _TRUTHS.get(text)


def moment_in(text: str) -> datetime | None:
    """The date or time that text gives with its year first."""
    try:
        return datetime.fromisoformat(text.replace("/", "-").replace(" UTC", "Z"))
    except ValueError:
        return None


def duration_in(text: str) -> float | None:
    """The seconds that text such as 36:00:05 gives."""
    parts = _DURATION.fullmatch(text)
    if parts is None:
        return None
    seconds = 3600 * float(parts[2]) + 60 * float(parts[3]) + float(parts[4] or 0)
    return -seconds if parts[1] else seconds


#: Text is of the first kind whose cast takes all of it. A cast gives None for what it doesn't take.
CASTS: dict[str, Callable[[str], Any]] = {
    "boolean": _TRUTHS.get,
    "number": number_in,
    "date": moment_in,
    "duration": duration_in,
}
