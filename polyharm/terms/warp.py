"""The warp u = ln(1 + w z) / w of a scaled target z, and its inverse. The arrays are float64, and w is never 0."""

from typing import Any

import numpy as np

from ..backends import Array

# A warp this slight is the identity to rounding, and can be divided by.
_SLIGHTEST = 1e-30
# Beyond this w u the exponential goes on in a straight line, so that it can't overflow far from the data.
_LARGEST_EXPONENT = 50.0
# A target at or beyond the logarithm's pole counts as this near to it.
_NEAREST_TO_POLE = 1e-15


def nonzero(warps: np.ndarray) -> np.ndarray:
    """The same warps, in the form that the other functions take."""
    return np.where(np.abs(warps) < _SLIGHTEST, _SLIGHTEST, warps)


def compressed(xp: Any, z: Array, warps: Array) -> Array:
    """z -> u."""
    return xp.log1p(xp.maximum(warps * z, xp.full_like(warps, _NEAREST_TO_POLE - 1.0))) / warps


def expanded(xp: Any, u: Array, warps: Array) -> Array:
    """u -> z."""
    exponent = warps * u
    capped = _capped(xp, exponent, warps)
    return (xp.expm1(capped) + (exponent - capped) * float(np.exp(_LARGEST_EXPONENT))) / warps


def slopes(xp: Any, u: Array, warps: Array) -> tuple[Array, Array]:
    """The first and second derivatives of z by u."""
    exponent = warps * u
    slope = xp.exp(_capped(xp, exponent, warps))
    return slope, slope * xp.where(exponent > _LARGEST_EXPONENT, xp.zeros_like(warps), warps)


def _capped(xp: Any, exponent: Array, warps: Array) -> Array:
    return xp.minimum(exponent, xp.full_like(warps, _LARGEST_EXPONENT))
