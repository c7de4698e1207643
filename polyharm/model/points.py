"""A constellation of any points."""

from functools import cached_property
from typing import Any

import numpy as np

from .._checks import positive
from ..backends import Array, Backend
from ..backends.placement import host_array, on_host, require_finite
from .constellation import Constellation, Expansion
from .kernel import TINY, Kernel, kernel_and_log

#: The most points in a constellation. U then takes 3.2 GB.
MOST_POINTS = 20_000


def squared_distances(points: np.ndarray) -> np.ndarray:
    """M (k, k) between host points (k, n)."""
    centred = points - points.mean(axis=0)
    norms = np.sum(centred * centred, axis=1)
    distances = norms[:, None] + norms - 2 * centred @ centred.T
    np.fill_diagonal(distances, 0)
    return distances


class Points(Constellation):
    """Any k points in n dimensions.

    K U subtracts large numbers to get small ones, so this constellation works in float64 inside,
    whatever the model's dtype.

    Args:
        points: C, of shape (k, n). It is copied to the host.
        sigma2: σ² of equation (10). At 0 a package interpolates its values, and points must differ.
        kernel: The kernel.
    """

    def __init__(self, points: Any, sigma2: float = 0.0, *, kernel: Kernel = Kernel()) -> None:
        self._points = np.array(host_array(on_host(points), "points"), dtype=np.float64, order="C")
        if self._points.ndim != 2 or self._points.size == 0:
            raise ValueError(f"points has shape {self._points.shape}: give (points, inputs), neither of them 0.")
        require_finite(self._points, "points")
        self.n_points, self.n_inputs = self._points.shape
        if self.n_points > MOST_POINTS:
            raise ValueError(f"There are {self.n_points} points: use at most {MOST_POINTS}.")
        self.sigma2 = positive("sigma2", sigma2, or_zero=True)
        self.kernel = kernel
        if self.sigma2 == 0:
            self._refuse_repeats()
        self._expansions: dict[tuple[Backend, str], Expansion] = {}

    def _refuse_repeats(self) -> None:
        _, first, group = np.unique(self._points, axis=0, return_index=True, return_inverse=True)
        if len(first) < self.n_points:
            repeat = int(np.argmax(first[group] != np.arange(self.n_points)))
            raise ValueError(
                f"Points {first[group[repeat]]} and {repeat} are repeated, so the kernel matrix is singular "
                "at sigma2=0. Remove the repeats, or give sigma2 > 0."
            )

    def __repr__(self) -> str:
        return f"Points(<{self.n_points} × {self.n_inputs}>, sigma2={self.sigma2}, kernel={self.kernel})"

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "inverse"}
        return kept | {"_expansions": {}}

    @property
    def points(self) -> np.ndarray:
        return self._points.copy()

    @cached_property
    def inverse(self) -> np.ndarray:
        """U (10), on the host, read-only."""
        with np.errstate(all="ignore"):
            matrix = self.kernel(squared_distances(self._points))  # (9)
            matrix[np.diag_indices_from(matrix)] += self.sigma2
            # LU, because the matrix is indefinite when points are far apart.
            # Not scipy.linalg.inv, which in SciPy 1.17 can crash on such a matrix.
            try:
                inverse = np.linalg.inv(matrix)
                condition = float(np.linalg.norm(matrix, 1) * np.linalg.norm(inverse, 1))
            except np.linalg.LinAlgError:
                condition = np.inf
        if not condition < 1e16:
            raise ValueError(
                "The kernel matrix of these points is singular: some nearly coincide, or they are far "
                "too large. Scale them to a norm near 1, and remove near repeats or raise sigma2."
            )
        inverse.flags.writeable = False
        return inverse

    def on(self, backend: Backend, dtype: str) -> Expansion:
        if (backend, dtype) not in self._expansions:
            self._expansions[backend, dtype] = _PointsExpansion(self, backend, dtype)
        return self._expansions[backend, dtype]


class _PointsExpansion(Expansion):
    def __init__(self, constellation: Points, backend: Backend, dtype: str) -> None:
        super().__init__(backend, dtype)
        points, kernel = constellation.points, constellation.kernel
        self.width, self.memo_bytes = len(points), 8 * sum(points.shape)
        # Distances by the cosine rule cancel unless the points are centred.
        centre = points.mean(axis=0)
        points -= centre
        norms = np.sum(points * points, axis=1, keepdims=True)
        # The norms are raised by more than the product's rounding error, so no distance reaches zero.
        margin = 1 + 2 * (points.shape[1] + 2) * np.finfo(np.float64).eps
        cosine_rule = np.concat([-2 * points, np.full_like(norms, margin), margin * norms + TINY], axis=1)
        self._centre, self._points, self._cosine_rule, self._b, self._c = (
            backend.asarray(np.asarray(array), "float64")
            for array in (centre[:, None], points, cosine_rule, kernel.b, kernel.c)
        )
        self._kernel = backend.fuse(kernel_and_log)
        self._constellation = constellation

    @cached_property
    def _inverse(self) -> Array:
        return self.backend.asarray(self._constellation.inverse, "float64")

    def expand(self, x: Array) -> tuple[Array, Any]:
        xp = self.backend.xp
        x = self.widen(x) - self._centre
        norms = self.backend.column_sums(x * x)
        distances = self._cosine_rule @ xp.concat([x, norms, xp.ones_like(norms)], axis=-2)  # (1)
        features, log = self._kernel(distances, self._b, self._c)
        return features, (x, log)

    def pull_back(self, memo: Any, by_features: Array) -> Array:
        x, log = memo
        psi = (log + 1.0) * by_features  # (6), (7)
        # (8), with the factor 2 that the printed equation lacks.
        return self.narrow(2.0 * (x * self.backend.column_sums(psi) - self._points.mT @ psi))

    def paper_coefficients(self, coefficients: Array) -> Array:
        return coefficients

    def basis(self, features: Array) -> Array:
        return self.narrow(self._inverse.mT @ features)

    def coefficients(self, weights: Array) -> Array:
        xp = self.backend.xp
        flat = xp.reshape(self.widen(weights), (-1, weights.shape[-1]))
        return xp.reshape(flat @ self._inverse.mT, weights.shape)  # (11)

    def narrow(self, x: Array) -> Array:
        return self.backend.asarray(x, self.dtype)

    def widen(self, x: Array) -> Array:
        return self.backend.asarray(x, "float64")
