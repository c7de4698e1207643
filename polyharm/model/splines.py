"""Sums of the kernel over fixed points, K Λ (5), and their gradients.

With φ(m) = m ln m − b m + c, the last two terms sum to a quadratic in x. That is formed once, in
float64, so the large numbers b and c never meet a row.
"""

from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend
from .kernel import TINY, Kernel, kernel_and_log


class Terms(NamedTuple):
    """Coefficients Λᵀ (copies, n_out, k), made ready for `Splines`.

    Attributes:
        curved: Multiplies m ln m.
        quadratic: Multiplies (x, |x|², 1) to give the rest of the sum.
        slope: Likewise for the gradient's constant 1 − b (6).
    """

    curved: Array
    quadratic: Array
    slope: Array


def _curved(xp: Any, squared_distance: Array, tiny: Array) -> tuple[Array, Array]:
    """m ln m and ln m. Rounding can take m below zero."""
    curved = xp.abs(squared_distance)
    curved += tiny
    log = xp.log(curved)
    curved *= log
    return curved, log


def transposed_product(backend: Backend, matrices: Array, sensitivity: Array, summed: bool) -> Array:
    """(c, m, k)ᵀ @ (c, m, r), for each of c or `summed` over them."""
    if summed:
        matrices, sensitivity = (backend.xp.reshape(array, (-1, array.shape[-1])) for array in (matrices, sensitivity))
    # NumPy's matmul is slow at outer products.
    return matrices.mT * sensitivity if matrices.shape[-2] == 1 else backend.product(matrices.mT, sensitivity)


class Splines:
    """The arithmetic on host `points` (k, n), done in `dtype` whatever that of the rows."""

    def __init__(self, points: np.ndarray, kernel: Kernel, backend: Backend, dtype: str) -> None:
        self._backend, self._dtype, self._kernel = backend, dtype, kernel
        # Distances by the cosine rule cancel unless the points are centred.
        centre = points.mean(axis=0).astype(dtype)
        points = points - centre
        norms = np.sum(points * points, axis=1, keepdims=True)
        cosine_rule = np.concat([-2 * points, np.ones_like(norms), norms], axis=1)
        self._centre = backend.asarray(centre[:, None], dtype) if centre.any() else None
        self._exact_rule = backend.asarray(cosine_rule, "float64")
        self._rule, self._tiny = backend.asarray(self._exact_rule, dtype), backend.asarray(np.asarray(TINY), dtype)
        self._curved = backend.fuse(_curved)

    def prepare(self, coefficients: Array) -> Terms:
        """The terms for float64 `coefficients`."""
        xp, b = self._backend.xp, self._kernel.b
        distances = coefficients @ self._exact_rule  # Σ λ m, whose entry for |x|² is Σ λ
        constant = self._kernel.c * distances[..., -2:-1] - b * distances[..., -1:]
        quadratic = xp.concat([-b * distances[..., :-1], constant], axis=-1)
        terms = coefficients, quadratic, (1 - b) * distances
        return Terms(*(self._backend.asarray(term, self._dtype) for term in terms))

    def _lifted(self, x: Array) -> Array:
        """(x, |x|², 1), in which squared distances are linear (1)."""
        backend = self._backend
        x = backend.asarray(x, self._dtype)
        x = x if self._centre is None else x - self._centre
        norms = backend.column_sums(x * x)
        return backend.xp.concat([x, norms, backend.xp.ones_like(norms)], axis=-2)

    def kernel_matrix(self, x: Array) -> Array:
        """Kᵀ (k, r) for inputs (n, r)."""
        xp = self._backend.xp
        distances = xp.abs(self._rule @ self._lifted(x))
        distances += self._tiny
        return kernel_and_log(xp, distances, self._kernel.b, self._kernel.c)[0]

    def evaluate(self, terms: Terms, x: Array) -> tuple[Array, tuple[Array, Array]]:
        """Inputs (..., n, r) -> sums (copies, n_out, r), and the memo for `pull_back`."""
        lifted, product = self._lifted(x), self._backend.product
        curved, log = self._curved(product(self._rule, lifted), self._tiny)
        sums = product(terms.curved, curved)
        sums += product(terms.quadratic, lifted)
        return sums, (lifted, log)

    def pull_back(self, terms: Terms, memo: Any, sensitivity: Array, summed: bool = False) -> Array:
        """G of the sums -> G of the inputs."""
        (lifted, log), backend = memo, self._backend
        sensitivity = backend.asarray(sensitivity, self._dtype)
        psi = transposed_product(backend, terms.curved, sensitivity, summed)
        psi *= log  # (6), (7)
        by_lifted = backend.product(self._rule.mT, psi)
        by_lifted += transposed_product(backend, terms.slope, sensitivity, summed)
        # (8), with the factor 2 that the printed equation lacks.
        return by_lifted[..., :-2, :] + lifted[..., :-2, :] * (2.0 * by_lifted[..., -2:-1, :])
