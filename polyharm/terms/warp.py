"""The warp u = ln(w z) / w of a scaled target z, and its inverse. Where w is 0, u is z. The arrays are float64.

z is the target's distance from the logarithm's pole, so it keeps its precision over any number of decades.
"""

import math
from typing import Any

from ..backends import Array

# Beyond this w u the exponential goes on in a straight line, so that it can't overflow far from the data.
_LARGEST_EXPONENT = 60.0


def compressed(xp: Any, z: Array, warps: Array) -> Array:
    """z -> u. It is not finite at or beyond the pole."""
    is_straight, divisors = _divisors(xp, warps)
    distances = xp.where(is_straight, xp.ones_like(warps), warps * z)
    return xp.where(is_straight, z, xp.log(distances) / divisors)


def expanded(xp: Any, u: Array, warps: Array) -> Array:
    """u -> z."""
    is_straight, divisors = _divisors(xp, warps)
    exponent = warps * u
    # Not exponent − capped, whose two huge slopes would swamp the true one in automatic differentiation.
    beyond = xp.maximum(exponent - _LARGEST_EXPONENT, xp.zeros_like(warps))
    curved = xp.exp(_capped(xp, exponent, warps)) + beyond * math.exp(_LARGEST_EXPONENT)
    return xp.where(is_straight, u, curved / divisors)


def slopes(xp: Any, u: Array, warps: Array) -> tuple[Array, Array]:
    """The first and second derivatives of z by u."""
    exponent = warps * u
    slope = xp.exp(_capped(xp, exponent, warps))
    return slope, slope * xp.where(exponent > _LARGEST_EXPONENT, xp.zeros_like(warps), warps)


def _divisors(xp: Any, warps: Array) -> tuple[Array, Array]:
    """Where there is no warp, and the warps with 1 there."""
    is_straight = warps == 0
    return is_straight, xp.where(is_straight, xp.ones_like(warps), warps)


def _capped(xp: Any, exponent: Array, warps: Array) -> Array:
    return xp.minimum(exponent, xp.full_like(warps, _LARGEST_EXPONENT))
