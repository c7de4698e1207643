"""The octahedron's kernels, one by one in float64: more arithmetic than the closed form, in fewer library calls."""

from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend
from .kernel import SOFTENING, TINY, Kernel
from .kernel_sums import transposed_product

# More than the cosine rule can lose near a point of norm 1, so that no squared distance is negative.
_MARGIN = 8 * float(np.finfo(np.float64).eps)


class DenseMemo(NamedTuple):
    """What `DenseForm.pull_back` needs: the inputs (..., n, r), and ln M − b as (..., k, r)."""

    x: Array
    log: Array


class DenseForm:
    """K (4) and its gradient, for an octahedron's `points` (k, n). All its arrays are float64."""

    def __init__(self, points: np.ndarray, kernel: Kernel, backend: Backend) -> None:
        self._backend = backend
        # Squared distances (1) are linear in x and its elements' squares.
        self._rule = backend.asarray(np.concat([-2 * points, np.ones_like(points)], axis=1), "float64")
        squared_norms = np.sum(points * points, axis=1, keepdims=True)
        self._squared_norms = backend.asarray(squared_norms * (1 + _MARGIN) + TINY, "float64")
        self._twice_points = backend.asarray(2 * points.T, "float64")
        self._twos = backend.asarray(np.full((1, len(points)), 2.0), "float64")
        self._b = backend.asarray(np.asarray(kernel.b), "float64")
        self._one = backend.asarray(np.asarray(1.0), "float64")

    def kernels(self, x: Array) -> tuple[Array, DenseMemo]:
        """Inputs (..., n, r) -> Kᵀ − c as (..., k, r), and the memo for `pull_back`."""
        backend = self._backend
        squared_distances = backend.product(self._rule, backend.xp.concat([x, x * x], axis=-2))
        squared_distances += self._squared_norms
        squared_distances = backend.off_zero(squared_distances, SOFTENING)
        log = backend.xp.log(squared_distances)
        log -= self._b
        return squared_distances * log, DenseMemo(x, log)

    def pull_back(self, coefficients: Array, memo: DenseMemo, sensitivity: Array, summed: bool) -> Array:
        """G of the sums with `coefficients` Λᵀ (copies, n_out, k) -> G of the inputs."""
        backend = self._backend
        x, log = memo
        psi = transposed_product(backend, coefficients, sensitivity, summed)
        psi *= log + self._one  # (6), (7)
        # (8), with the factor 2 that the printed equation lacks.
        by_x = x * backend.product(self._twos, psi)
        by_x -= backend.product(self._twice_points, psi)
        return by_x
