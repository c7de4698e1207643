"""A constellation of any points."""

from functools import cached_property
from typing import Any

import numpy as np

from .._checks import positive
from ..backends import Array, Backend
from ..backends.placement import host_array, on_host, require_finite
from .constellation import Constellation
from .expansion import Expansion
from .kernel import TINY, Kernel
from .kernel_sums import KernelSums, Terms

#: The most points in a constellation. U then takes 3.2 GB, and training holds it twice.
MOST_POINTS = 20_000


def squared_distances(points: np.ndarray) -> np.ndarray:
    """M (k, k) between host points (k, n)."""
    centred = points - points.mean(axis=0)
    norms = np.sum(centred * centred, axis=1)
    distances = norms[:, None] + norms - 2 * centred @ centred.T
    np.fill_diagonal(distances, 0)
    return distances


def group_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group of equal rows, and each row's group."""
    # Several times faster than np.unique(axis=0). Adding zero gives −0 the bytes of 0.
    as_bytes = np.ascontiguousarray(rows + 0.0).view(f"V{rows[0].nbytes}")[:, 0]
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]


class Points(Constellation):
    """Any k points in n dimensions.

    K U subtracts large numbers to get small ones, so this constellation works in float64 inside,
    whatever the model's dtype, unless σ² is large enough for float32 to give H to 1e-4.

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
        self._expansions: dict[tuple[type, Backend, str], Expansion] = {}

    def _refuse_repeats(self) -> None:
        first, group = group_rows(self._points)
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
        key = type(backend), backend, dtype  # a backend equals one of its subclass that has the same name
        if key not in self._expansions:
            self._expansions[key] = PointsExpansion(self, backend, dtype)
        return self._expansions[key]


def _float32_error(points: np.ndarray, sigma2: float) -> float:
    """H's relative error among the points, by an upper fit to errors measured in 1 to 160 dimensions."""
    centred = points - points.mean(axis=0)
    scatter = centred.T @ centred if len(points) > points.shape[1] else centred @ centred.T
    spread = float(np.trace(scatter)) + TINY
    # Each of k terms is rounded, and U magnifies that by 1 / σ².
    size = max(1.0, spread / len(points))
    rounding = 4e-9 * (len(points) + 100) * size * size / sigma2
    # It is worse for points that crowd into a few directions.
    return rounding * (0.2 + 150 * float(np.sum((scatter / spread) ** 2)) ** 2)


class PointsExpansion(Expansion):
    """The arithmetic of `Points`.

    Args:
        share: About how much of a package's basis, by norm, is theirs. A smaller share may be less exact.
    """

    def __init__(self, constellation: Points, backend: Backend, dtype: str, share: float = 1.0) -> None:
        super().__init__(constellation.n_inputs, backend, dtype)
        points, sigma2 = constellation.points, constellation.sigma2
        inner = "float64"
        if dtype == "float32" and sigma2 > 0 and share * _float32_error(points, sigma2) < 1e-4:
            inner = "float32"
        k, n = points.shape
        self.width = k
        self.memo_bytes = np.dtype(inner).itemsize * (k + n + 2)
        self._constellation, self._inner = constellation, inner
        self._sums = KernelSums(points, constellation.kernel, backend, inner)

    @cached_property
    def _inverse(self) -> Array:
        return self.backend.asarray(self._constellation.inverse, "float64")

    @cached_property
    def _basis_terms(self) -> Terms:
        return self._sums.prepare(self._inverse.mT)  # H is the package whose values are I

    def basis(self, x: Array) -> tuple[Array, Any]:
        return self.evaluate(self._basis_terms, x)

    def evaluate(self, terms: Terms, x: Array) -> tuple[Array, Any]:
        outputs, memo = self._sums.evaluate(terms, x)
        return self.backend.asarray(outputs, self.dtype), memo

    def pull_back(self, terms: Terms, memo: Any, sensitivity: Array, summed: bool) -> Array:
        return self.backend.asarray(self._sums.pull_back(terms, memo, sensitivity, summed), self.dtype)

    def coefficients(self, weights: Array) -> Array:
        xp = self.backend.xp
        flat = xp.reshape(self.backend.asarray(weights, "float64"), (-1, weights.shape[-1]))
        return xp.reshape(flat @ self._inverse.mT, weights.shape)  # (11)

    def terms(self, coefficients: Array) -> Terms:
        return self._sums.prepare(coefficients)

    def paper_coefficients(self, coefficients: Array) -> Array:
        return coefficients
