"""The octahedron's basis, in a form that does not cancel in float32. docs/method.md derives the formulas.

Its coordinates are (centre, odd_1..odd_n, even_1..even_n), where odd and even are the difference and
the sum of the entries at +e_j and −e_j, over √2.
"""

import math
from typing import Any

import numpy as np

from ..backends import Array, Backend
from .kernel import SOFTENING, TINY, Kernel


def _radial(xp: Any, squared_norm: Array, tiny: Array, one: Array, b: Array, margin: Array) -> tuple[Array, ...]:
    """The functions of ρ = |x|² and p = ρ + 1, each of shape (..., 1, r)."""
    rho = squared_norm + tiny
    p = rho + one
    log_p = xp.log(p)
    log_ratio = xp.log1p(one / rho)  # ln p − ln ρ
    half_slope = log_p - b
    log_rho = half_slope - log_ratio  # ln ρ − b
    centre = rho * log_rho  # φ(ρ) − c
    gap = log_p + rho * log_ratio  # φ(p) − φ(ρ) + b
    half_p = p * 0.5
    reach = margin / p  # u / x
    slope = half_slope + half_slope
    return half_p, reach, slope, centre, gap, log_rho, log_ratio


def _axial(
    xp: Any, x: Array, half_p: Array, reach: Array, slope: Array, odd_scale: Array, even_scale: Array
) -> tuple[Array, ...]:
    """The odd and even features, from the two logarithms ln(1 ± u), u = 2x / p."""
    u = x * reach
    log_plus = xp.log1p(u)
    log_minus = xp.log1p(-u)
    plus = half_p + x
    plus *= log_plus  # A₊
    minus = half_p - x
    minus *= log_minus  # A₋

    odd = x * slope
    odd += plus
    odd -= minus
    odd *= odd_scale

    even = plus  # takes over its memory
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
    odd = by_odd * odd_scale
    even = by_even + by_even_sum
    even *= even_scale
    log_sum = log_plus + log_minus
    log_difference = log_plus - log_minus

    by_half_p = odd * log_difference
    by_half_p += even * log_sum

    log_sum += slope
    by_x = odd  # takes over its memory
    by_x *= log_sum
    even *= log_difference
    by_x += even
    return by_x, by_half_p


class ClosedForm:
    """The formulas for an octahedron of n inputs, with their constants on a backend."""

    def __init__(self, n: int, kernel: Kernel, backend: Backend, dtype: str) -> None:
        self._n, self._backend = n, backend

        def constant(value: Any) -> Array:
            return backend.asarray(np.asarray(value), dtype)

        self._odd_diagonal, self._even_diagonal, block_inverse = _kernel_matrix_parts(n, kernel)
        self._block_inverse = backend.asarray(block_inverse, "float64")
        even_scale = math.sqrt(2) / self._even_diagonal
        self._scales = constant(-math.sqrt(2) / self._odd_diagonal), constant(even_scale)

        mix = _mixing_matrix(n, kernel, block_inverse, even_scale)
        self._mix_columns = [constant(mix[:, [column]]) for column in range(4)]
        self._mix_rows = [constant(mix[[row], :3].T) for row in range(2)]

        # Just under 2, so that rounding can't take |u| to 1, where a logarithm is infinite.
        margin = 2 * (1 - 3 * float(np.finfo(dtype).eps))
        self._radial_constants = [constant(value) for value in (TINY, 1, kernel.b, margin)]

        self._radial = backend.fuse(_radial)
        self._axial = backend.fuse(_axial)
        self._axial_gradient = backend.fuse(_axial_gradient)

    def basis(self, x: Array) -> tuple[Array, Any]:
        """Inputs (..., n, r) -> Hᵀ (..., k, r), and the memo for `pull_back`."""
        sums = self._backend.column_sums
        squared_norm = self._backend.off_zero(sums(x * x), SOFTENING)
        half_p, reach, slope, centre, gap, log_rho, log_ratio = self._radial(squared_norm, *self._radial_constants)
        odd, even, log_plus, log_minus = self._axial(x, half_p, reach, slope, *self._scales)

        per_centre, per_gap, per_even_sum, constant = self._mix_columns
        mixed = per_centre * centre + per_gap * gap + per_even_sum * sums(even) + constant
        centre_feature, even_shift = mixed[..., :1, :], mixed[..., 1:, :]
        even += even_shift
        basis = self._backend.xp.concat([centre_feature, odd, even], axis=-2)
        return basis, (x, slope, log_rho, log_ratio, log_plus, log_minus)

    def pull_back(self, memo: Any, by_basis: Array) -> Array:
        """A gradient by Hᵀ (..., k, r) -> the gradient by the inputs (..., n, r)."""
        x, slope, log_rho, log_ratio, log_plus, log_minus = memo
        sums, n = self._backend.column_sums, self._n
        by_centre_feature = by_basis[..., :1, :]
        by_odd = by_basis[..., 1 : n + 1, :]
        by_even = by_basis[..., n + 1 :, :]

        of_centre_feature, of_even_shift = self._mix_rows
        unmixed = of_centre_feature * by_centre_feature + of_even_shift * sums(by_even)
        by_centre, by_gap, by_even_sum = unmixed[..., :1, :], unmixed[..., 1:2, :], unmixed[..., 2:, :]

        by_x, by_half_p = self._axial_gradient(
            by_odd, by_even, by_even_sum, log_plus, log_minus, slope + 2.0, *self._scales
        )
        by_rho = by_centre * (log_rho + 1.0) + by_gap * log_ratio
        by_x += x * (sums(by_half_p) + by_rho + by_rho)
        return by_x

    def solve(self, weights: Array) -> Array:
        """Λᵀ = Yᵀ U (11), in these coordinates and in float64."""
        xp, n = self._backend.xp, self._n
        weights = xp.astype(weights, xp.float64)
        centre, odd, even = weights[..., :1], weights[..., 1 : n + 1], weights[..., n + 1 :]
        mean = xp.mean(even, axis=-1, keepdims=True)
        pair = xp.concat([centre, mean * math.sqrt(n)], axis=-1) @ self._block_inverse
        even = (even - mean) / self._even_diagonal + pair[..., 1:] / math.sqrt(n)
        return xp.concat([pair[..., :1], odd / self._odd_diagonal, even], axis=-1)


def _kernel_matrix_parts(n: int, kernel: Kernel) -> tuple[float, float, np.ndarray]:
    """φ(M_CC) is diagonal in our coordinates, but for a 2 × 2 block B on the centre and the mean of the rest.

    Returns:
        Its diagonal entry for the odd coordinates, that for the even ones, and B⁻¹.
    """
    phi0, phi1, phi2, phi4 = kernel([0, 1, 2, 4]).tolist()
    odd = phi0 - phi4
    even = phi0 + phi4 - 2 * phi2
    coupling = math.sqrt(2 * n) * phi1
    block = np.array([[phi0, coupling], [coupling, phi0 + phi4 + (2 * n - 2) * phi2]])
    if not np.isfinite(block).all() or abs(odd) < 1e-9 or np.linalg.cond(block) > 1e15:
        raise ValueError(f"{kernel} is singular on an octahedron of {n} inputs: change b or c.")
    return odd, even, np.linalg.inv(block)


def _mixing_matrix(n: int, kernel: Kernel, block_inverse: np.ndarray, even_scale: float) -> np.ndarray:
    """The (2, 4) matrix from (centre, gap, Σ even, 1) to the centre's feature and a shift of all even ones.

    b and c, which would cancel in float32, meet only here, in float64.
    """
    root = math.sqrt(2 * n)
    per_centre = np.array([1, root]) @ block_inverse / [1, math.sqrt(n)]
    per_gap = root * block_inverse[1] / [1, math.sqrt(n)]
    per_even_sum = per_gap / (n * even_scale) - [0, 1 / n]
    constant = kernel.c * per_centre - kernel.b * per_gap
    return np.stack([per_centre, per_gap, per_even_sum, constant], axis=1)
