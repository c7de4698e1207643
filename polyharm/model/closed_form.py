"""The octahedron's basis, in a form that does not cancel in float32. docs/method.md derives the formulas.

Its coordinates are (centre, odd_1..odd_n, even_1..even_n), where odd and even are the difference and
the sum of the entries at +e_j and −e_j, over √2.
"""

import math
from typing import Any

import numpy as np

from ..backends import Array, Backend
from .kernel import TINY, Kernel


def _radial(xp: Any, squared_norm: Array, tiny: Array, one: Array, b: Array, margin: Array) -> tuple[Array, ...]:
    """The functions of ρ = |x|² and p = ρ + 1."""
    rho = squared_norm + tiny
    p = rho + one
    log_p = xp.log(p)
    log_ratio = xp.log1p(one / rho)  # ln p − ln ρ
    slope = log_p - b
    log_rho = slope - log_ratio  # ln ρ − b
    centre = rho * log_rho  # φ(ρ) − c
    gap = log_p + rho * log_ratio  # φ(p) − φ(ρ) + b
    return p * 0.5, margin / p, slope + slope, centre, gap, log_rho, log_ratio


def _axial(
    xp: Any, x: Array, half_p: Array, reach: Array, slope: Array, odd_scale: Array, even_scale: Array
) -> tuple[Array, ...]:
    """The odd and even features, from the two logarithms ln(1 ± u), u = 2x / p."""
    u = x * reach
    log_plus, log_minus = xp.log1p(u), xp.log1p(-u)
    even, minus = half_p + x, half_p - x
    even *= log_plus
    minus *= log_minus
    odd = x * slope
    odd += even
    odd -= minus
    odd *= odd_scale
    even += minus
    even *= even_scale
    return odd, even, log_plus, log_minus


def _axial_gradient(
    xp: Any,
    by_odd: Array,
    by_even: Array,
    by_even_sum: Array,
    log_plus: Array,
    log_minus: Array,
    slope: Array,
    odd_scale: Array,
    even_scale: Array,
) -> tuple[Array, Array]:
    """The gradients of `_axial` by x with p held, and by p / 2."""
    odd, even = by_odd * odd_scale, by_even + by_even_sum
    even *= even_scale
    log_sum, log_difference = log_plus + log_minus, log_plus - log_minus
    by_half_p = odd * log_difference
    by_half_p += even * log_sum
    log_sum += slope
    odd *= log_sum
    even *= log_difference
    odd += even
    return odd, by_half_p


class ClosedForm:
    """The formulas' constants for n inputs, on a backend."""

    def __init__(self, n: int, kernel: Kernel, backend: Backend, dtype: str) -> None:
        self._n, self._backend = n, backend
        phi0, phi1, phi2, phi4 = (float(phi) for phi in kernel([0, 1, 2, 4]))
        # φ(M_CC) is diagonal in our coordinates, but for a 2 × 2 block on the centre and the mean of the rest.
        self._odd, self._even = phi0 - phi4, phi0 + phi4 - 2 * phi2
        root = math.sqrt(2 * n)
        block = np.array([[phi0, root * phi1], [root * phi1, phi0 + phi4 + (2 * n - 2) * phi2]])
        if abs(self._odd) < 1e-9 or np.linalg.cond(block) > 1e15:
            raise ValueError(f"{kernel} is singular on an octahedron of {n} inputs: change b or c.")
        self._block_inverse = np.linalg.inv(block)

        # The centre's feature and a shift of all even ones are linear in (centre, gap, Σ even, 1).
        # b and c, which would cancel in float32, meet only here, in float64.
        even_scale = math.sqrt(2) / self._even
        by_centre = np.array([1, root]) @ self._block_inverse / [1, math.sqrt(n)]
        by_gap = root * self._block_inverse[1] / [1, math.sqrt(n)]
        by_even_sum = by_gap / (n * even_scale) - [0, 1 / n]
        mix = np.stack([by_centre, by_gap, by_even_sum, kernel.c * by_centre - kernel.b * by_gap], axis=1)

        def constant(value: Any) -> Array:
            return backend.asarray(np.asarray(value), dtype)

        self._mix = [constant(mix[:, [i]]) for i in range(4)]
        self._unmix = [constant(mix[[i], :3].T) for i in range(2)]
        # Just under 2, so that rounding can't take |u| to 1, where a logarithm is infinite.
        margin = 2 * (1 - 3 * float(np.finfo(dtype).eps))
        self._radial_constants = [constant(value) for value in (TINY, 1, kernel.b, margin)]
        self._scales = constant(-math.sqrt(2) / self._odd), constant(even_scale)
        self._radial, self._axial = backend.fuse(_radial), backend.fuse(_axial)
        self._axial_gradient = backend.fuse(_axial_gradient)

    def basis(self, x: Array) -> tuple[Array, Any]:
        """Inputs (..., n, r) -> Hᵀ (..., k, r), and the memo for `pull_back`."""
        sums, mix = self._backend.column_sums, self._mix
        half_p, reach, slope, centre, gap, *radial_logs = self._radial(sums(x * x), *self._radial_constants)
        odd, even, *axial_logs = self._axial(x, half_p, reach, slope, *self._scales)
        mixed = mix[0] * centre + mix[1] * gap + mix[2] * sums(even) + mix[3]
        even += mixed[..., 1:, :]
        basis = self._backend.xp.concat([mixed[..., :1, :], odd, even], axis=-2)
        return basis, (x, slope, radial_logs, axial_logs)

    def pull_back(self, memo: Any, by_basis: Array) -> Array:
        """A gradient by Hᵀ -> the gradient by the inputs."""
        x, slope, (log_rho, log_ratio), axial_logs = memo
        sums, n = self._backend.column_sums, self._n
        by_odd, by_even = by_basis[..., 1 : n + 1, :], by_basis[..., n + 1 :, :]
        by_mixed = self._unmix[0] * by_basis[..., :1, :] + self._unmix[1] * sums(by_even)
        by_x, by_half_p = self._axial_gradient(
            by_odd, by_even, by_mixed[..., 2:, :], *axial_logs, slope + 2.0, *self._scales
        )
        by_rho = by_mixed[..., :1, :] * (log_rho + 1.0) + by_mixed[..., 1:2, :] * log_ratio
        by_x += x * (sums(by_half_p) + by_rho + by_rho)
        return by_x

    def solve(self, weights: Array) -> Array:
        """Λᵀ = Yᵀ U (11), in these coordinates and in float64."""
        xp, n = self._backend.xp, self._n
        weights = xp.astype(weights, xp.float64)
        odd, even = weights[..., 1 : n + 1], weights[..., n + 1 :]
        mean = xp.mean(even, axis=-1, keepdims=True)
        pair = xp.concat([weights[..., :1], mean * math.sqrt(n)], axis=-1)
        pair = pair @ self._backend.asarray(self._block_inverse, "float64")
        even = (even - mean) / self._even + pair[..., 1:] / math.sqrt(n)
        return xp.concat([pair[..., :1], odd / self._odd, even], axis=-1)
