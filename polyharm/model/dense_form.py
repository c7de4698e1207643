"""The octahedron's kernels, one by one. It takes half the closed form's work, but cancels too much for float32."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend
from .kernel import SOFTENING, TINY, Kernel
from .kernel_sums import transposed_product

# More than rounding can lose near a point of norm 1, so that no squared distance is negative.
_MARGIN = 8 * float(np.finfo(np.float64).eps)
_MOST_PRODUCT_WORK = 10_000


class DenseMemo(NamedTuple):
    """What `DenseForm.pull_back` needs: the inputs (..., n, r), and ln M − b as (..., k, r)."""

    x: Array
    log: Array


def _kernels(xp: Any, squared_distances: Array, b: Array) -> tuple[Array, Array]:
    log = xp.log(squared_distances)
    log -= b
    squared_distances *= log
    return squared_distances, log


class DenseForm:
    """K (4) and its gradient, for an octahedron of n inputs. All its arrays are float64."""

    def __init__(self, n: int, kernel: Kernel, backend: Backend) -> None:
        self._n, self._backend = n, backend
        constants = kernel.b, TINY, 1 + _MARGIN, 1.0
        self._b, self._tiny, self._norm, self._one = (backend.asarray(np.asarray(c), "float64") for c in constants)
        self._kernels = backend.fuse(_kernels)

    def kernels(self, x: Array) -> tuple[Array, DenseMemo]:
        """Inputs (..., n, r) -> Kᵀ − c as (..., k, r), and the memo for `pull_back`."""
        kernels, log = self._kernels(self._backend.off_zero(self._squared_distances(x), SOFTENING), self._b)
        return kernels, DenseMemo(x, log)

    def _squared_distances(self, x: Array) -> Array:
        """M (1). One product takes n times the arithmetic of the sums, but half the library calls."""
        backend = self._backend
        if x.shape[-1] is not None and math.prod(x.shape) * self._n < _MOST_PRODUCT_WORK:
            rule, squared_norms = self._cosine_rule
            squared_distances = rule @ backend.xp.concat([x, x * x], axis=-2)
            squared_distances += squared_norms
            return squared_distances
        to_centre, twice = backend.column_dots(x, x) + self._tiny, x + x
        beyond = to_centre + self._norm
        return backend.xp.concat([to_centre, beyond + twice, beyond - twice], axis=-2)

    @cached_property
    def _cosine_rule(self) -> tuple[Array, Array]:
        """What multiplies x and its elements' squares, (k, 2n), and what is then added, (k, 1)."""
        points = np.concat([np.zeros((1, self._n)), -np.eye(self._n), np.eye(self._n)])
        rule = np.concat([-2 * points, np.ones_like(points)], axis=1)
        squared_norms = np.sum(points * points, axis=1, keepdims=True) * (1 + _MARGIN) + TINY
        return self._backend.asarray(rule, "float64"), self._backend.asarray(squared_norms, "float64")

    def pull_back(self, coefficients: Array, memo: DenseMemo, sensitivity: Array, summed: bool) -> Array:
        """G of the sums with `coefficients` Λᵀ (copies, n_out, k) -> G of the inputs."""
        backend, n = self._backend, self._n
        x, log = memo
        psi = transposed_product(backend, coefficients, sensitivity, summed)
        psi *= log + self._one  # (6), (7)
        half = x * backend.column_sums(psi)
        half += psi[..., 1 : n + 1, :]
        half -= psi[..., n + 1 :, :]
        return half + half  # (8), with the factor 2 that the printed equation lacks
