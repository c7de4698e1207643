"""Radial kernels φ(m) of the squared distance m, with their derivatives by m.

To add one, write its three functions and list it in `KERNELS`. Each is elementwise, so that a backend can fuse it.
Rounding can take m a little below zero. Where a derivative has no limit at m = 0 it is 0 there, so that a
point adds nothing to a spline's slope or curvature at its own position.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._checks import one_of
from ..backends import Array

#: Keeps logarithms and quotients finite at m = 0. Its square is still a float64.
_TINY = 1e-150

Radial = Callable[[Any, Array], Array]


@dataclass(frozen=True)
class RadialKernel:
    """A kernel. Its functions take ``(xp, m)``.

    Attributes:
        name: Its key in `KERNELS`.
        value: φ.
        slope: dφ/dm.
        curvature: d²φ/dm².
        least_degree: The degree of the tail that makes it a covariance; -1 if it is positive definite.
        pointed: Whether it has a cusp at 0, and so needs small distances to full precision.
    """

    name: str
    value: Radial
    slope: Radial
    curvature: Radial
    least_degree: int
    pointed: bool = False

    @property
    def default_degree(self) -> int:
        """The tail's degree if none is given, as in SciPy."""
        return max(self.least_degree, 0)

    def magnitude(self, xp: Any, m: Array) -> Array:
        """The rough size of φ between 0 and m. It takes two distances, as the thin-plate kernel passes through 0."""
        return self.value(xp, 0.0 * m) + xp.abs(self.value(xp, m)) + xp.abs(self.value(xp, 2.0 * m))


def _distance(xp: Any, m: Array) -> Array:
    return xp.sqrt(xp.abs(m))


def _reciprocal(m: Array) -> Array:
    """1 / m, and 0 at 0."""
    return m / (m * m + _TINY * _TINY)


def _linear(xp: Any, m: Array) -> Array:
    return -_distance(xp, m)


def _linear_slope(xp: Any, m: Array) -> Array:
    return -0.5 * _distance(xp, m) * _reciprocal(m)


def _linear_curvature(xp: Any, m: Array) -> Array:
    return 0.25 * _distance(xp, m) * _reciprocal(m) * _reciprocal(m)


def _thin_plate(xp: Any, m: Array) -> Array:
    m = xp.abs(m)
    m += _TINY
    value = xp.log(m)
    value *= m
    value *= 0.5
    return value


def _thin_plate_slope(xp: Any, m: Array) -> Array:
    m = xp.abs(m)
    return 0.5 * (xp.log(m + _TINY) + 1.0) * xp.sign(m)


def _thin_plate_curvature(xp: Any, m: Array) -> Array:
    return 0.5 * _reciprocal(m)


def _cubic(xp: Any, m: Array) -> Array:
    value = _distance(xp, m)
    value *= m
    return value


def _cubic_slope(xp: Any, m: Array) -> Array:
    return 1.5 * _distance(xp, m)


def _cubic_curvature(xp: Any, m: Array) -> Array:
    return 0.75 * _distance(xp, m) * _reciprocal(m)


def _quintic(xp: Any, m: Array) -> Array:
    value = _cubic(xp, m)
    value *= -m
    return value


def _quintic_slope(xp: Any, m: Array) -> Array:
    return -2.5 * _cubic(xp, m)


def _quintic_curvature(xp: Any, m: Array) -> Array:
    return -3.75 * _distance(xp, m)


# Matérn's kernel of order ν is a polynomial in u = √(2ν m) times exp(−u). Near 0 it is r^2ν plus a polynomial.


def _matern32(xp: Any, m: Array) -> Array:
    u = _distance(xp, 3.0 * m)
    return (1.0 + u) * xp.exp(-u)


def _matern32_slope(xp: Any, m: Array) -> Array:
    return -1.5 * xp.exp(-_distance(xp, 3.0 * m))


def _matern32_curvature(xp: Any, m: Array) -> Array:
    u = _distance(xp, 3.0 * m)
    return 2.25 * xp.exp(-u) * _reciprocal(u)


def _matern52(xp: Any, m: Array) -> Array:
    u = _distance(xp, 5.0 * m)
    return (1.0 + u + (5 / 3) * m) * xp.exp(-u)


def _matern52_slope(xp: Any, m: Array) -> Array:
    u = _distance(xp, 5.0 * m)
    return (-5 / 6) * (1.0 + u) * xp.exp(-u)


def _matern52_curvature(xp: Any, m: Array) -> Array:
    return (25 / 12) * xp.exp(-_distance(xp, 5.0 * m))


def _matern72(xp: Any, m: Array) -> Array:
    u = _distance(xp, 7.0 * m)
    return (1.0 + u + m * (14 / 5 + (7 / 15) * u)) * xp.exp(-u)


def _matern72_slope(xp: Any, m: Array) -> Array:
    u = _distance(xp, 7.0 * m)
    return (-7 / 10) * (1.0 + u + (7 / 3) * m) * xp.exp(-u)


def _matern72_curvature(xp: Any, m: Array) -> Array:
    u = _distance(xp, 7.0 * m)
    return (49 / 60) * (1.0 + u) * xp.exp(-u)


def _gaussian(xp: Any, m: Array) -> Array:
    return xp.exp(-0.5 * m)


def _gaussian_slope(xp: Any, m: Array) -> Array:
    return -0.5 * _gaussian(xp, m)


def _gaussian_curvature(xp: Any, m: Array) -> Array:
    return 0.25 * _gaussian(xp, m)


#: The first four are SciPy's. The others are positive definite, with φ(0) = 1 and a length scale of 1.
KERNELS = {
    kernel.name: kernel
    for kernel in (
        RadialKernel("linear", _linear, _linear_slope, _linear_curvature, 0, pointed=True),
        RadialKernel("thin_plate_spline", _thin_plate, _thin_plate_slope, _thin_plate_curvature, 1),
        RadialKernel("cubic", _cubic, _cubic_slope, _cubic_curvature, 1),
        RadialKernel("quintic", _quintic, _quintic_slope, _quintic_curvature, 2),
        RadialKernel("matern32", _matern32, _matern32_slope, _matern32_curvature, -1),
        RadialKernel("matern52", _matern52, _matern52_slope, _matern52_curvature, -1),
        RadialKernel("matern72", _matern72, _matern72_slope, _matern72_curvature, -1),
        RadialKernel("gaussian", _gaussian, _gaussian_slope, _gaussian_curvature, -1),
    )
}


def kernel_named(kernel: str | RadialKernel) -> RadialKernel:
    """The kernel of that name, or the one given."""
    if isinstance(kernel, RadialKernel):
        return kernel
    return KERNELS[one_of("kernel", kernel, KERNELS)]
