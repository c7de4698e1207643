"""The octahedron's kernels, one by one. It takes half the closed form's work, but cancels too much for float32."""

from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend
from .kernel import SOFTENING, TINY, Kernel
from .kernel_sums import transposed_product

# More than rounding can lose near a point of norm 1, so that no squared distance is negative.
_MARGIN = 8 * float(np.finfo(np.float64).eps)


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
        backend = self._backend
        to_centre, twice = backend.column_dots(x, x) + self._tiny, x + x
        beyond = to_centre + self._norm
        squared_distances = backend.xp.concat([to_centre, beyond + twice, beyond - twice], axis=-2)  # (1)
        kernels, log = self._kernels(backend.off_zero(squared_distances, SOFTENING), self._b)
        return kernels, DenseMemo(x, log)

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
