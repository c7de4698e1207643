"""Checks of scalar arguments."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj


def _as_scalar(value: Any) -> Any:
    """An array with no axes, such as a sum on CuPy or torch, as a Python number. Anything else as it is."""
    if not is_array_api_obj(value) or value.shape != ():
        return value
    xp = array_namespace(value)
    if xp.isdtype(value.dtype, "integral"):
        return int(value)
    return float(value) if xp.isdtype(value.dtype, "real floating") else value


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    """Return `value` as a float, if it is a finite number above zero."""
    value = _as_scalar(value)
    if not isinstance(value, Real) or not math.isfinite(value) or value < 0 or (value == 0 and not or_zero):
        bound = "0 or more" if or_zero else "above 0"
        raise ValueError(f"{name} is {value!r}: give a finite number, {bound}.")
    return float(value)


def count(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as an int, if it is a whole number of at least `least`."""
    value = _as_scalar(value)
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} is {value!r}: give a whole number, {least} or more.")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}: choose one of {', '.join(map(repr, choices))}.")
    return value


def generator_of(random_state: Any) -> np.random.Generator:
    """The generator for None, a whole number, or one of NumPy's two kinds of generator."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(count("random_state", random_state, least=0))
