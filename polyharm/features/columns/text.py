"""What a piece of text says: a number, a truth value, a date, a duration, a gap, or just itself."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from .clock import seconds_of, seconds_since_1970

_GAPS = frozenset(("", "-", "--", "–", "—", ".", "?", "#n/a", "<na>", "n/a", "na", "nan", "nat", "none", "null"))
_TRUTHS = {"false": 0.0, "true": 1.0}
_NUMBER = re.compile(r"[+−-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d([T ]\d\d.*)?")
_DURATION = re.compile(r"(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")

# What people write for a number or a date, including the forms that can't be read without guessing.
_DIGITS = r"(\d{1,3}([,.'’\s]\d{2,3})*[,.'’\s]\d{3}|\d+)([.,]\d+)?"
_UNIT = r"[^\s\d]{1,3}"
_NUMBERS = (
    rf"['(+−$€£¥-]{{0,2}}\s?{_DIGITS}(e[+-]?\d+)?(\s?[%$€£¥)-]|\s{_UNIT})?",
    # Without a fraction, "12A" and "PC 17" are more likely names.
    rf"({_UNIT}\s)?-?\d*[.,]\d+({_UNIT})?",
)
_LIKE_A_NUMBER = re.compile("|".join(_NUMBERS), re.IGNORECASE)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/]\d\d?[-/]\d\d(\d\d)?",
    r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d",
    rf"\d\d?\.?[-\s]{_MONTH},?[-\s]\d\d(\d\d)?",
    rf"{_MONTH}\s\d\d?(st|nd|rd|th)?,?\s\d{{4}}",
)
_LIKE_A_DATE = re.compile(rf"([a-z]+,?\s)?({'|'.join(_DAYS)})(,?[T\s]\d.*)?", re.IGNORECASE)

_MOST_EXAMINED = 2000
_MOST_STRAY_WORDS = 20
_MOST_EXACT_DIGITS = 15


def spelling(value: Any) -> str | None:
    """A cell as text that is the same for equal values of any type, or None if it is no kind of value that we know."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", " ".join(value.split()))
        return text.lower() if text.lower() in _TRUTHS else text
    if is_null(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if is_number(value):
        is_whole = isinstance(value, Integral) or float(value).is_integer()
        return str(int(value)) if is_whole else repr(float(value))
    return _spelling_of_time(value)


def _spelling_of_time(value: Any) -> str | None:
    if hasattr(value, "start_time"):  # a period of pandas
        value = value.start_time
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[us]"))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta | np.timedelta64):
        seconds = float(seconds_of(np.array(value, dtype="timedelta64[us]")))
        minutes, rest = divmod(abs(seconds), 60)
        return f"{'-' if seconds < 0 else ''}{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}"
    if type(value).__name__ in ("Interval", "UUID"):
        return str(value)
    return None


def is_null(value: Any) -> bool:
    """Whether an object is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_number(value: Any) -> bool:
    """Whether an object is a real number or a boolean."""
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_gap(text: str) -> bool:
    """Whether text is a usual mark for a missing value."""
    return text.lower() in _GAPS


def _number(text: str) -> float | None:
    return float(text.replace("−", "-")) if _NUMBER.fullmatch(text) else _TRUTHS.get(text)


def _boolean(text: str) -> float | None:
    number = _number(text)
    return number if number in (0, 1) else None


def moment_in(text: str) -> datetime | None:
    """The date or time that text gives with its year first."""
    if not _ISO_DATE.fullmatch(text):
        return None
    try:
        return datetime.fromisoformat(text.replace("/", "-").replace(" UTC", "Z"))
    except ValueError:
        return None


def _date(text: str) -> float | None:
    moment = moment_in(text)
    return None if moment is None else seconds_since_1970(moment)


def _duration(text: str) -> float | None:
    parts = _DURATION.fullmatch(text)
    if parts is None:
        return None
    seconds = 3600 * float(parts[2]) + 60 * float(parts[3]) + float(parts[4] or 0)
    return -seconds if parts[1] else seconds


#: For each kind of column, the function from text to its value, or to None if it has none.
PARSERS: dict[str, Callable[[str], float | None]] = {
    "number": _number,
    "code": _number,
    "boolean": _boolean,
    "date": _date,
    "duration": _duration,
}


def kind_of(texts: Sequence[str]) -> str:
    """What a column was meant to hold, from its different texts, none of which is a gap.

    A few texts that don't fit leave the kind as it is, so that reading the column names them.
    """
    if all(text in _TRUTHS for text in texts):
        return "boolean"
    examined = texts[:: len(texts) // _MOST_EXAMINED + 1]
    if _mostly_match(examined, _LIKE_A_DATE):
        return "date"
    if _mostly_match(examined, _DURATION):
        return "duration"
    if _mostly_match(examined, _NUMBER, _LIKE_A_NUMBER) and not _are_serial_numbers(texts):
        return "number"
    return "category"


def _mostly_match(texts: Sequence[str], *patterns: re.Pattern[str]) -> bool:
    others = sum(not any(pattern.fullmatch(text) for pattern in patterns) for text in texts)
    # Many different words among the numbers are no slips: the column holds tickets or part numbers.
    too_varied = others > max(_MOST_STRAY_WORDS, len(texts) / 10)
    return others < len(texts) / 2 and not too_varied


def _are_serial_numbers(texts: Sequence[str]) -> bool:
    """Whether they are digits of one length that no number is written as, such as postcodes that start with 0."""
    length = len(texts[0])
    if length == 1 or not all(text.isdecimal() and len(text) == length for text in texts):
        return False
    return length > _MOST_EXACT_DIGITS or any(text.startswith("0") for text in texts)
