"""A model's derivatives by X, against finite differences."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..backends.placement import on_host
from ..model import Cascade
from .closeness import DIFFERENCE_TOLERANCE, assert_close, norm, widened

# In a column's scale. No one step suits both a sharp threshold and a spline whose sums lose half their digits.
# A cascade's second derivatives are softened beside its points, and finer steps than theirs would see through that.
_STEPS = {"jacobian": 10.0 ** -np.arange(1, 10), "hessian": 10.0 ** -np.arange(1, 7)}
# An error counts beyond this many times the differences' own doubt. At a kernel's centre they grow by as much with each
# step, without end.
_MARGIN = 20
_TINY = 1e-150

Function = Callable[[np.ndarray], Any]


class _Subject(NamedTuple):
    """A model and its rows, as numbers that can be moved.

    Attributes:
        rows: (r, n), in float64. A missing value is NaN.
        scales: (n,), a large change of each column.
        smooth: (r, n), whether there is a derivative by each cell.
        dtype: What the model computes in for the user's X.
        outputs: From such rows, in float64 arithmetic. So is `jacobian`.
    """

    rows: np.ndarray
    scales: np.ndarray
    smooth: np.ndarray
    dtype: str
    outputs: Function
    jacobian: Function

    @property
    def smooth_columns(self) -> list[int]:
        return np.flatnonzero(self.smooth.any(axis=0)).tolist()

    def slopes(self, rows: np.ndarray) -> np.ndarray:
        """The derivatives by the scaled columns, with 0 for those that don't exist."""
        return np.nan_to_num(widened(self.jacobian(rows))) * self.scales


def check_input_derivatives(model: Any, X: Any, *, tolerance: float | None = None, seed: int = 0) -> None:
    """`jacobian` and `hessian` match float64 finite differences at the rows of X, and `vjp` matches `jacobian`.

    By a missing value, a category or a date, they must be NaN. A row is judged only as closely as its differences
    settle. At a spline's own points they don't, so give rows that the model was not fitted to.

    Args:
        model: A `Cascade` or a fitted estimator.
        X: A few rows, in any form that the model takes.
    """
    subject = _of_cascade(model, X) if isinstance(model, Cascade) else _of_estimator(model, X)
    tolerance = tolerance or DIFFERENCE_TOLERANCE[subject.dtype]
    n_rows, n_columns = subject.rows.shape
    scales, smooth = subject.scales, subject.smooth

    jacobian = widened(model.jacobian(X)).reshape(n_rows, -1, n_columns)
    jacobian = _without_gaps(jacobian, smooth[:, None, :], "jacobian") * scales
    hessian = widened(model.hessian(X)).reshape(n_rows, -1, n_columns, n_columns)
    hessian = _without_gaps(hessian, smooth[:, None, :, None] & smooth[:, None, None, :], "hessian")
    hessian = hessian * np.outer(scales, scales)

    # With these floors, a derivative that is next to nothing need not be right to many digits.
    size = max(norm(jacobian), 1e-6 * norm(widened(subject.outputs(subject.rows))))
    _compare("jacobian", jacobian, subject.outputs, subject, tolerance * size)
    _compare("hessian", hessian, subject.slopes, subject, tolerance * max(norm(hessian), size))
    if not np.iscomplexobj(jacobian):  # a complex model has no vjp
        outputs, pullback = model.vjp(X)
        cotangent = np.random.default_rng(seed).standard_normal(outputs.shape)
        gradient = _without_gaps(widened(pullback(cotangent)), smooth, "vjp") * scales
        expected = np.einsum("rs,rsn->rn", cotangent.reshape(n_rows, -1), jacobian)
        assert_close(gradient, expected, tolerance, "vjp and jacobian", floor=size)


def _of_cascade(cascade: Cascade, X: Any) -> _Subject:
    rows, exact = widened(widened(X).astype(cascade.dtype)), cascade.astype("float64")
    return _Subject(rows, np.ones(rows.shape[1]), np.ones(rows.shape, dtype=bool), cascade.dtype, exact, exact.jacobian)


def _of_estimator(model: Any, X: Any) -> _Subject:
    if not hasattr(model, "predictor_"):
        raise TypeError(f"Give a Cascade or a fitted estimator. This {type(model).__name__} is neither.")
    predictor = model.predictor_
    values = on_host(predictor.columns.read(X, predictor.backend, type(model).__name__).rows)
    rows = widened(values)
    smooth = ~np.isnan(rows) & np.isin(model.feature_kinds_, ["number", "duration"])
    scales = np.array([_scale(column[~np.isnan(column)]) for column in rows.T])
    dtype = "float64" if values.dtype == np.float64 else "float32"

    # Imported here, because it loads scikit-learn.
    from ..features.columns import Matrix

    def of_values(method: Callable[[Any], Any]) -> Function:
        return lambda moved: method(Matrix(moved, predictor.backend.to_host))

    outputs = getattr(model, "decision_function", model.predict)
    return _Subject(rows, scales, smooth, dtype, of_values(outputs), of_values(model.jacobian))


def _scale(column: np.ndarray) -> float:
    """A column's range. If the rows share one value, its size has to do."""
    size = float(np.abs(column).max(initial=0.0))
    if size == 0:
        return 1.0
    return max(float(np.ptp(column)) or size, 1e-6 * size)  # so that the least step is not lost in rounding


def _without_gaps(derivatives: np.ndarray, exists: np.ndarray, name: str) -> np.ndarray:
    """The derivatives, with 0 for those that don't exist. They must have been NaN, and all others finite."""
    if not np.all(np.where(exists, np.isfinite(derivatives), np.isnan(derivatives))):
        raise AssertionError(f"{name} must be finite by each number, and NaN by all else.")
    return np.nan_to_num(derivatives)


def _compare(name: str, claimed: np.ndarray, function: Function, subject: _Subject, most_error: float) -> None:
    """Assert that derivatives (r, ..., n) by the scaled columns are those of a function of the rows."""
    for column in subject.smooth_columns:
        known = subject.smooth[:, column]
        differences, doubts = _differences(function, subject.rows[known], column, subject.scales[column], _STEPS[name])
        errors = np.linalg.norm(claimed[known][..., column].reshape(differences.shape) - differences, axis=1)
        error = norm(np.maximum(errors - _MARGIN * doubts, 0))
        if not error <= most_error:
            raise AssertionError(
                f"{name} and finite differences by column {column} differ by {error:.3g}, over the column's range. "
                f"The tolerance allows {most_error:.3g}."
            )


def _differences(
    function: Function, rows: np.ndarray, column: int, scale: float, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Central differences (r, m) by a column over its scale, and how far (r,) each row's are in doubt.

    Each row takes the step whose result is nearest to those of both its neighbours. The model's claim has no say.
    """
    shifts = np.zeros((len(steps), 1, rows.shape[1]))
    shifts[:, 0, column] = steps * scale
    moved = np.stack([rows + shifts, rows - shifts])  # (2, steps, r, n)
    above, below = widened(function(moved.reshape(-1, rows.shape[1]))).reshape(*moved.shape[:3], -1)
    distances = (moved[0, ..., column] - moved[1, ..., column]) / scale  # as they were rounded
    by_step = (above - below) / distances[..., None]

    changes = np.linalg.norm(np.diff(by_step, axis=0), axis=-1)
    differences, doubts = by_step[1:-1], np.maximum(changes[:-1], changes[1:])
    # Relative, because steps that are far too long or too short all give about 0.
    relative_doubts = (doubts + _TINY) / (np.linalg.norm(differences, axis=-1) + _TINY)
    best = relative_doubts.argmin(axis=0), np.arange(len(rows))
    return differences[best], doubts[best]
