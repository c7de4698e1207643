"""The exact spline: one dense system for all points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import count
from ..backends import Array, Backend, cached_property, get_backend, spans
from .basis import Basis, Coefficients
from .kernels import RadialKernel, kernel_named
from .samples import Samples, read_samples
from .solving import solve_closely, spread_of
from .spline import Spline
from .system import System, process_of
from .tail import tail_size

#: The kernel matrix then takes 1.8 GB.
MOST_EXACT_POINTS = 15_000
_MOST_MONOMIALS = 5_000
#: Fewer rows than this would leave a triangular solve waiting for memory.
_LEAST_SOLVED_ROWS = 256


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
        if rows.shape[0] <= most:
            return function(rows[None, ...])[0, ...]
        pieces = spans(rows.shape[0], max(most, 1))
        cost = 10.0 * pieces[0].stop * len(self.radial)
        return self.backend.join_rows(lambda span: function(rows[None, span, :])[0, ...], pieces, cost=cost)

    def _derivative(self, rows: Array, order: int) -> Array:
        basis, coefficients = self._basis, self._coefficients
        row_elements = (len(self.radial) + len(self.tail)) * (self.n_inputs if order == 2 else 1)
        most = self.backend.chunk_elements // (4 * row_elements)
        return self._in_chunks(lambda chunk: basis.derivative(chunk, coefficients, order), rows, most)

    def _variance(self, rows: Array) -> Array:
        most = max(self.backend.chunk_elements // len(self.radial), _LEAST_SOLVED_ROWS)
        return self._in_chunks(self._process.variance, rows, most)

    def leave_one_out(self) -> tuple[Array, Array]:
        """For each of `samples`: its value less the prediction from the others (k, s), and the variance of that (k,).

        The variance is for unit amplitude, and includes the sample's smoothing.
        """
        radial = self._process.solve(self._stacked(self.samples.values)).radial
        residuals, variances = self._process.leave_one_out(radial)
        return residuals[0, ...], variances[0, :, 0]

    def _solution(self) -> dict[str, np.ndarray]:
        return {"radial": self.radial, "tail": self.tail}


def read_degree(degree: int | None, kernel: RadialKernel, n_inputs: int) -> int:
    """The tail's degree: the one given, if it is possible, or else the kernel's own."""
    degree = kernel.default_degree if degree is None else count("degree", degree, least=-1)
    if degree > 1 and tail_size(n_inputs, degree) > _MOST_MONOMIALS:
        raise ValueError(
            f"A polynomial of degree {degree} in {n_inputs} columns has {tail_size(n_inputs, degree)} terms, "
            f"and the limit is {_MOST_MONOMIALS}. Lower the degree, or choose a kernel that needs a lower one."
        )
    return degree


def solve_exact(
    samples: Samples, metric: np.ndarray, kernel: RadialKernel, degree: int, backend: Backend
) -> ExactSpline:
    """The spline for samples that have no repeats."""
    with backend.scope():
        points, values = (backend.asarray(array[None], "float64") for array in (samples.points, samples.values))
        smoothing = backend.asarray(samples.smoothing[None, :, None], "float64")
        spread = backend.asarray(spread_of(samples.values), "float64")
        solution = solve_closely(Basis(points, kernel, degree, backend), smoothing, values, spread)
        radial, tail, residuals = (backend.to_host(part)[0] for part in solution)
    return ExactSpline(samples, metric, kernel, degree, float(np.abs(residuals).max()), backend, radial, tail)


def fit_exact(
    points: Any,
    values: Any,
    *,
    kernel: str | RadialKernel = "thin_plate_spline",
    degree: int | None = None,
    smoothing: Any = 0.0,
    metric: Any = None,
    backend: str | Backend | None = None,
) -> ExactSpline:
    """The spline of SciPy's ``RBFInterpolator``, for finite points (k, n) and values (k, s) on any backend.

    Equal points are merged first. Where float64 can't solve the equations, the spline's `miss` says by how much.

    Args:
        kernel: One of `KERNELS`.
        degree: Of the polynomial tail, from -1 for none. By default the least that the kernel needs, or 0.
        smoothing: Added to the kernel matrix's diagonal: one number, or (k,).
        metric: A factor for each column, (n,).
    """
    samples, metric = read_samples(points, values, smoothing, metric)
    samples, kernel = samples.without_repeats(), kernel_named(kernel)
    if len(samples.points) > MOST_EXACT_POINTS:
        raise ValueError(f"There are {len(samples.points)} points, and an exact spline takes {MOST_EXACT_POINTS}.")
    return solve_exact(samples, metric, kernel, read_degree(degree, kernel, len(metric)), get_backend(backend))
