"""The exact spline: one dense system for all points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..backends import Array, Backend
from .basis import Basis, Coefficients
from .deviation import LeftOut, Noise
from .kernels import RadialKernel
from .samples import Samples
from .solving import solve_closely, spread_of
from .spline import Spline
from .system import System, process_of

#: Fewer rows than this would leave a triangular solve waiting for memory.
_LEAST_SOLVED_ROWS = 256
# On fewer points, NumPy's and SciPy's BLAS threads lose more by spinning against each other than they gain.
_POINTS_FOR_BLAS_THREADS = 2500


@dataclass(frozen=True, eq=False, repr=False)
class ExactSpline(Spline):
    """A sum of a kernel at every point, and a polynomial.

    Attributes:
        radial: The kernels' coefficients (k, s), on the host.
        tail: The monomials' coefficients (q, s), on the host.
    """

    kind = "exact"

    radial: np.ndarray
    tail: np.ndarray

    @cached_property
    def _basis(self) -> Basis:
        return Basis(self._stacked(self.samples.points), self.kernel, self.degree, self.backend)

    @cached_property
    def _coefficients(self) -> Coefficients:
        return Coefficients(self._stacked(self.radial), self._stacked(self.tail))

    @cached_property
    def _process(self) -> System:
        return process_of(self._basis, self._stacked(self.samples.smoothing[:, None]))

    def _stacked(self, array: np.ndarray) -> Array:
        return self.backend.asarray(array[None], "float64")

    def _in_chunks(self, function: Callable[[Array], Array], rows: Array, most: int) -> Array:
        """Join ``function((1, rows, n)) -> (1, rows, ...)`` over chunks of at most `most` rows."""
        row_cost = 10.0 * len(self.radial)
        return self.backend.in_chunks(lambda chunk: function(chunk[None, ...])[0, ...], rows, most, row_cost)

    def in_metric(self, rows: Array, order: int) -> Array:
        basis, coefficients = self._basis, self._coefficients
        row_elements = (len(self.radial) + len(self.tail)) * (self.n_inputs if order == 2 else 1)
        most = self.backend.chunk_elements // (2 * row_elements)
        return self._in_chunks(lambda chunk: basis.derivative(chunk, coefficients, order), rows, most)

    def _variance(self, rows: Array) -> Array:
        most = max(self.backend.chunk_elements // len(self.radial), _LEAST_SOLVED_ROWS)
        return self._in_chunks(self._process.variance, rows, most)

    def covariance(self, rows: Array) -> Array:
        """(r, r): the covariance between the rows, whose diagonal is `variance`."""
        return self._process.covariance((rows * self._factors)[None, ...])[0, ...]

    def some_left_out(self, n_patches: int) -> LeftOut:
        return self._all_left_out

    @cached_property
    def _all_left_out(self) -> LeftOut:
        radial = self._process.solve(self._stacked(self.samples.values)).radial
        residuals, variances = self._process.leave_groups_out(radial, self.companions[None])
        return LeftOut(residuals[0], variances[0, :, 0], self.samples.smoothing, np.arange(len(self.radial)))

    def _solution(self) -> dict[str, np.ndarray]:
        return {"radial": self.radial, "tail": self.tail}


def solve_exact(
    samples: Samples, metric: np.ndarray, kernel: RadialKernel, degree: int, backend: Backend
) -> ExactSpline:
    """The spline for samples that have no repeats."""
    with backend.scope(own_threads=len(samples.points) < _POINTS_FOR_BLAS_THREADS):
        points, values, smoothing = samples.stacked(np.arange(len(samples.points))[None], backend)
        spread = backend.asarray(spread_of(samples.values), "float64")
        solution = solve_closely(Basis(points, kernel, degree, backend), smoothing, values, spread)
        radial, tail, residuals = (backend.to_host(part)[0].copy() for part in solution)
    miss = float(np.abs(residuals).max())
    return ExactSpline(samples, metric, kernel, degree, miss, Noise.of_unmerged(samples), backend, radial, tail)
