"""The exact one-package regression that the cascade is built from."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar

from .._checks import one_of, positive
from ..backends import Array, Backend
from ..backends.placement import on_host
from ..model import Cascade, Kernel, Package, Points
from ..model.chunking import Chunking
from ..model.input_rows import InputRows
from ..model.kernel_sums import KernelSums
from ..model.points import group_rows
from .calibration.package_deviation import PackageDeviation
from .data.inputs import choose_backend, read_real_targets, require_targets
from .data.scores import RegressorScore
from .features.columns import Columns
from .features.scaling import Scaling
from .fitted import FittedModel
from .predictor.fit import Fit
from .predictor.output_map import OutputMap
from .predictor.predictor import Predictor
from .predictor.terms import CascadeTerm

#: The kernel matrix then takes 1.8 GB.
MOST_ROWS = 15_000
_RESIDUAL = 1e-6


class PolyharmonicSpline(RegressorScore, FittedModel):
    """A thin-plate spline through scattered data: one `Package` whose `Points` are the rows, in float64.

    Distances are Euclidean in X's own units, so give columns on comparable scales. Fitting k rows
    takes k³/3 operations, and about 30 times that with ``smoothing="auto"``.

    Args:
        smoothing: At 0 the spline interpolates, taking the mean at repeated points. Above 0 it means what
            it does in SciPy's ``RBFInterpolator``. "auto" minimises the leave-one-out error.
        backend: By default where device input lies, and for host input the chosen backend.

    """

    def __init__(self, smoothing: float | str = 0.0, *, backend: str | Backend | None = None) -> None:
        self.smoothing = smoothing
        self.backend = backend

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to at most 15,000 rows X (k, n), with targets (k,) or (k, s)."""
        automatic = isinstance(self.smoothing, str) and one_of("smoothing", self.smoothing, ("auto",))
        smoothing = 0.0 if automatic else positive("smoothing", self.smoothing, or_zero=True)
        require_targets(self, y)
        backend = choose_backend(self.backend, X)
        columns, (data, _) = Columns.of(X, backend)
        if data.shape[0] > MOST_ROWS:
            raise ValueError(
                f"X has {data.shape[0]} rows, and an exact spline takes at most {MOST_ROWS}. Use CascadeRegressor."
            )
        columns.require_finite(data)
        targets, flat = read_real_targets(y, data.shape[0], backend)
        points, values = (np.asarray(on_host(array), dtype=np.float64) for array in (data, targets))
        if max(np.abs(points).max(), np.abs(values).max()) > 1e150:
            raise ValueError("X or y has values whose squares overflow float64: rescale them.")

        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        radius = float(np.linalg.norm(points - centre, axis=1).max()) or 1.0
        scaling, spread = Scaling.linear(centre, np.ones_like(centre) / radius), values.std(axis=0)
        output_map = OutputMap(np.where(spread > 0, spread, 1), values.mean(axis=0), flat, "float64")
        points = (points - centre) * scaling.rate
        values = (values - output_map.offset) / output_map.scale
        if automatic:  # a row given twice would predict itself
            first, _ = group_rows(np.hstack([points, values]))
            points, values = points[first], values[first]
        elif smoothing == 0:
            points, values = _merge_repeats(points, values)
        # Our kernel is twice SciPy's r² ln r, and is applied to distances over `radius`.
        cascade, sigma2, amplitude = _solve(points, values, None if automatic else 2 * smoothing / radius**2, backend)
        predictor = Predictor(columns, (CascadeTerm(scaling, cascade),), output_map, PackageDeviation(amplitude))
        self.fit_ = Fit(predictor, {"smoothing": sigma2 * radius**2 / 2})
        return self

    @property
    def smoothing_(self) -> float:
        """The smoothing used. It is above the one given if points were too close for float64."""
        return self._fit.settings["smoothing"]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions shaped like y, and if `return_std`, the Gaussian process's deviation, noise included."""
        return self._predictions(X, return_std)


def _solve(
    points: np.ndarray, values: np.ndarray, sigma2: float | None, backend: Backend
) -> tuple[Cascade, float, np.ndarray]:
    """The cascade with Λ = (K + σ²I)⁻¹ Y (11), σ², and the Gaussian process's likeliest amplitude."""
    noise_floor = 1e-16 * len(points) * Kernel().c
    with backend.scope():
        right = backend.asarray(values, "float64")
        if sigma2 is None:
            sigma2 = _least_leave_one_out(backend, _kernel_matrix(points, backend), right, 100 * noise_floor)
        while True:
            coefficients = backend.to_host(_factorised(points, sigma2, backend)(right[None, ...]))[0]
            arrays = {"weights": values.T[None].copy(), "coefficients": coefficients.T[None].copy()}
            cascade = Cascade([Package.from_host_arrays(Points(points, sigma2), arrays, backend)])
            if np.abs(cascade(points, check_finite=False) + sigma2 * coefficients - values).max() <= _RESIDUAL:
                return cascade, sigma2, np.sqrt(np.abs(np.mean(coefficients * values, axis=0)))
            sigma2 = max(10 * sigma2, noise_floor)  # points that nearly coincide act as repeats


def _merge_repeats(points: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, group = group_rows(points)
    sums = np.zeros((len(first), values.shape[1]))
    np.add.at(sums, group, values)
    return points[first], sums / np.bincount(group)[:, None]


def _kernel_matrix(points: np.ndarray, backend: Backend) -> Array:
    """φ(M_CC) (9)."""
    splines = KernelSums(points, Kernel(), backend, "float64")
    rows = InputRows(backend.asarray(points, "float64"), points.shape[1], backend, "float64")
    layout = Chunking.plain(len(points), backend, depth=points.shape[1])
    return rows.apply(lambda x: splines.kernel_matrix(x).mT, layout, check_finite=False)


def _factorised(points: np.ndarray, sigma2: float, backend: Backend) -> Callable[[Array], Array]:
    """Multiplies (1, k, m) by U (10)."""
    shift = backend.asarray([[[sigma2]]], "float64")
    return backend.cholesky(_kernel_matrix(points, backend)[None, ...], shift, overwrite=True)


def _least_leave_one_out(backend: Backend, matrix: Array, values: Array, least: float) -> float:
    """The σ² with the least leave-one-out error. Row i's error is Λ_i / U_ii (Rippa's formula)."""
    xp = backend.xp
    eigenvalues, vectors = xp.linalg.eigh(matrix)
    eigenvalues, rotated, squares = xp.abs(eigenvalues)[:, None], vectors.mT @ values, vectors * vectors

    def error(log_sigma2: float) -> float:
        inverse = 1 / (eigenvalues + float(np.exp(log_sigma2)))
        return float(xp.mean(((vectors @ (inverse * rotated)) / (squares @ inverse)) ** 2))

    # The error may have several minima, so a grid comes first.
    grid = np.linspace(np.log(least), np.log(1e4), 24)
    best = int(np.argmin([error(value) for value in grid]))
    bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(np.exp(minimize_scalar(error, bounds=bracket, options={"xatol": 0.05}).x))
