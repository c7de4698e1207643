"""A plane under the spline, which carries on where the spline fades to a constant."""

import numpy as np

from ...backends import Array
from ...terms.affine import Affine
from ...terms.terms import LinearTerm
from ..training_set import TrainingSet
from ..unit_columns import UnitColumns

# A slope is kept if it is this many standard errors from zero. The spline would have to undo a spurious one.
_SIGNIFICANT = 3.0
# The prior's width for a slope, in the targets' spreads over half of a column's range.
_USUAL_SLOPE = 3.0


def fit_trend(runs: TrainingSet, columns: UnitColumns, wanted: np.ndarray, rows: np.ndarray) -> LinearTerm:
    """The least-squares plane through some `rows`, along those `wanted` live columns that have a clear slope."""
    backend, xp = runs.backend, runs.backend.xp
    inputs = columns.linear.apply(backend.take_rows(runs.X, rows), backend, "float64")
    table = xp.concat([xp.ones_like(inputs[:, :1]), inputs], axis=1)
    roots = backend.asarray(np.sqrt(runs.weights[rows])[:, None], "float64")
    table, targets = table * roots, backend.take_rows(runs.Y, rows) * roots
    gram, moments = backend.to_host(table.mT @ table), backend.to_host(table.mT @ targets)
    squares = backend.to_host(xp.sum(targets * targets, axis=0))

    used = np.r_[True, wanted & ~columns.squashed[columns.live]]
    coefficients, _ = _solved(gram, moments, used)
    freedom = len(rows) - used.sum()
    unexplained = np.maximum(squares - np.sum(coefficients * moments, axis=0), 0).sum() / max(freedom, 1)
    # Columns that nearly agree on these rows could get huge, opposite slopes, which a row where they differ would show.
    gram = gram + np.diag(np.arange(len(gram)) > 0) * unexplained / (_USUAL_SLOPE * runs.spread) ** 2
    coefficients, inverse = _solved(gram, moments, used)
    clear = np.sum(coefficients**2, axis=1) > _SIGNIFICANT**2 * unexplained * np.diagonal(inverse)
    used[1:] &= clear[1:] & (freedom > 0)
    coefficients, _ = _solved(gram, moments, used)
    return LinearTerm(columns.linear, Affine(coefficients[1:], coefficients[0], backend))


def _solved(gram: np.ndarray, moments: Array, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, which are 0 where not `used`, and the inverse of the normal equations."""
    inverse = np.zeros_like(gram)
    inverse[np.ix_(used, used)] = np.linalg.pinv(gram[np.ix_(used, used)], rcond=1e-12, hermitian=True)
    return inverse @ moments, inverse
