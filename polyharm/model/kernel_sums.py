"""Sums of the kernel over fixed points, K Λ (5), and their gradients.

With u = m / s, the kernel is s (u ln u + 1/e) − (b − ln s) m + c − s/e. The unit s makes the first term
vanish, with its slope, at the points' mean distance, so that little of it cancels. The rest sums to a
quadratic in x. That is formed once, in float64, so the large numbers b and c never meet a row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend
from .kernel import SOFTENING, TINY, Kernel

_LEAST_UNIT = 1e-3  # a single point has no distances


class Terms(NamedTuple):
    """Coefficients Λᵀ (copies, n_out, k), made ready for `KernelSums`.

    Attributes:
        curved: Multiplies u ln u + 1/e.
        quadratic: Multiplies (x, |x|², 1) to give the rest of the sum.
        slope: Likewise for the gradient's constant part (6).
    """

    curved: Array
    quadratic: Array
    slope: Array


def _curved(xp: Any, u: Array, tiny: Array, least: Array) -> tuple[Array, Array]:
    """u ln u less its `least` value, and ln u. Rounding can take u below zero."""
    curved = xp.abs(u)
    curved += tiny
    log = xp.log(curved)
    curved *= log
    curved -= least
    return curved, log


def transposed_product(backend: Backend, matrices: Array, sensitivity: Array, summed: bool) -> Array:
    """(c, m, k)ᵀ @ (c, m, r), for each of c or `summed` over them."""
    if summed:
        copies, m, k = matrices.shape
        matrices = backend.xp.reshape(matrices, (copies * m, k))
        sensitivity = backend.xp.reshape(sensitivity, (copies * m, sensitivity.shape[-1]))
    if matrices.shape[-2] == 1:
        return matrices.mT * sensitivity  # NumPy's matmul is slow at outer products
    return backend.product(matrices.mT, sensitivity)


class KernelSums:
    """The arithmetic on host `points` (k, n), done in `dtype` whatever that of the rows."""

    def __init__(self, points: np.ndarray, kernel: Kernel, backend: Backend, dtype: str) -> None:
        self._backend, self._dtype, self._kernel = backend, dtype, kernel
        # Distances by the cosine rule cancel unless the points are centred.
        centre = points.mean(axis=-2, keepdims=True).astype(dtype)
        points = points - centre
        norms = np.sum(points * points, axis=-1, keepdims=True)
        cosine_rule = np.concat([-2 * points, np.ones_like(norms), norms], axis=-1)
        unit = 2 * math.e * norms.mean(axis=-2, keepdims=True) + _LEAST_UNIT
        self._centre = backend.asarray(centre.mT, dtype) if centre.any() else None
        self._rule = backend.asarray(cosine_rule / unit, dtype)
        self._exact_rule = backend.asarray(cosine_rule, "float64")
        self._unit, self._b, self._c = (
            backend.asarray(value, "float64") for value in (unit, kernel.b - np.log(unit), kernel.c - unit / math.e)
        )
        self._constants = [backend.asarray(np.asarray(value), dtype) for value in (TINY, -1 / math.e)]
        self._softening = (SOFTENING / unit).astype(dtype)
        self._curved = backend.fuse(_curved)

    def prepare(self, coefficients: Array) -> Terms:
        """The terms for float64 `coefficients`."""
        backend, b, c = self._backend, self._b, self._c
        distances = coefficients @ self._exact_rule  # Σ λ m, whose entry for |x|² is Σ λ
        constant = c * distances[..., -2:-1] - b * distances[..., -1:]
        quadratic = backend.xp.concat([-b * distances[..., :-1], constant], axis=-1)
        return Terms(
            curved=backend.asarray(self._unit * coefficients, self._dtype),
            quadratic=backend.asarray(quadratic, self._dtype),
            slope=backend.asarray((1 - b) * distances, self._dtype),
        )

    def _lifted(self, x: Array) -> Array:
        """(x, |x|², 1), in which squared distances are linear (1)."""
        backend = self._backend
        x = backend.asarray(x, self._dtype)
        if self._centre is not None:
            x = x - self._centre
        norms = backend.column_sums(x * x)
        return backend.xp.concat([x, norms, backend.xp.ones_like(norms)], axis=-2)

    def kernel_matrix(self, x: Array) -> Array:
        """Kᵀ (k, r) for inputs (n, r)."""
        return self._kernel(self._rule @ (self._unit * self._lifted(x)))

    def evaluate(self, terms: Terms, x: Array) -> tuple[Array, tuple[Array, Array]]:
        """Inputs (..., n, r) -> sums (copies, n_out, r), and the memo for `pull_back`."""
        product = self._backend.product
        lifted = self._lifted(x)
        distances = self._backend.off_zero(product(self._rule, lifted), self._softening)
        curved, log = self._curved(distances, *self._constants)
        sums = product(terms.curved, curved)
        sums += product(terms.quadratic, lifted)
        return sums, (lifted, log)

    def pull_back(self, terms: Terms, memo: Any, sensitivity: Array, summed: bool = False) -> Array:
        """G of the sums -> G of the inputs."""
        backend = self._backend
        lifted, log = memo
        sensitivity = backend.asarray(sensitivity, self._dtype)
        psi = transposed_product(backend, terms.curved, sensitivity, summed)
        psi *= log  # (6), (7)
        by_lifted = backend.product(self._rule.mT, psi)
        by_lifted += transposed_product(backend, terms.slope, sensitivity, summed)
        x, by_x, by_squared_norm = lifted[..., :-2, :], by_lifted[..., :-2, :], by_lifted[..., -2:-1, :]
        return by_x + x * (2.0 * by_squared_norm)  # (8), with the factor 2 that the printed equation lacks
