"""Checks of scalar arguments."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    """Return `value` as a float, if it is a finite number above zero."""
    if not isinstance(value, Real) or not math.isfinite(value) or value < 0 or (value == 0 and not or_zero):
        bound = "0 or more" if or_zero else "above 0"
        raise ValueError(f"{name} is {value!r}: give a finite number, {bound}.")
    return float(value)


def count(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as an int, if it is a whole number of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} is {value!r}: give a whole number, {least} or more.")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}: choose one of {', '.join(map(repr, choices))}.")
    return value
