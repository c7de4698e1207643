"""Checks a user's gradients against the slopes that the values alone imply."""

import warnings

import numpy as np

from .kriging import Kriging

_CHECKED_ROWS, _LEAST_KNOWN = 500, 5
# Values that the spline can't predict better than this say nothing about slopes.
_MOST_ERROR = 0.75
# A column must move the targets by this many of the spline's errors, over its range, to be seen, and to be
# impossible to miss. A wave of six periods that the spline takes for noise has the second effect.
_LEAST_EFFECT, _UNMISSABLE_EFFECT = 1.5, 40.0
# The implied slopes may be this many times the given ones, or their share.
_MOST_RATIO = 3.0


def warn_of_disagreements(krigings: list[Kriging], names: np.ndarray | None) -> None:
    """Warn of each column whose gradients disagree badly with the values, for any output."""
    factors = {column: factor for kriging in krigings for column, factor in _disagreements(kriging).items()}
    for column, factor in sorted(factors.items()):
        warnings.warn(
            f"The gradients in column {column if names is None else names[column]!r} disagree with y, whose slopes "
            f"are about {factor:.2g} times them. Check their sign and units, or give NaN there.",
            stacklevel=2,
        )


def _disagreements(kriging: Kriging) -> dict[int, float]:
    """The columns whose gradients disagree badly with the values, each with the factor that would reconcile them."""
    runs, backend = kriging.rows, kriging.rows.backend
    if runs.slopes is None or kriging.error > _MOST_ERROR:
        return {}
    first = slice(0, min(_CHECKED_ROWS, runs.n_learnable))
    implied = sum(term.jacobian(runs.X[first, :], "float64") for term in kriging.candidate.terms)
    given, xp = runs.slopes[first, ...], backend.xp
    known = ~xp.isnan(given)
    given, implied = (xp.where(known, slopes, xp.zeros_like(slopes)) for slopes in (given, implied))
    products = xp.astype(known, xp.float64), given * given, given * implied, implied * implied
    count, given_squares, crossed, implied_squares = (backend.to_host(xp.sum(part, axis=(0, 1))) for part in products)

    rows_known = np.maximum(count / runs.n_outputs, 1)
    ratios = crossed / (given_squares + 1e-300)
    cosines = crossed / np.sqrt(given_squares * implied_squares + 1e-300)
    # How far each kind of slope would move the targets over a column's range, in the spline's errors.
    unit = 2 * kriging.columns.reach / ((kriging.error + 1e-6) * runs.spread)
    given_effect, implied_effect = (
        unit * np.sqrt(squares / rows_known) for squares in (given_squares, implied_squares)
    )

    is_seen = implied_effect > _LEAST_EFFECT
    opposed = is_seen & (cosines < -0.5)
    too_small = is_seen & (implied_effect > _MOST_RATIO * given_effect)
    # A spline of few runs flattens slopes, and misses faint columns altogether.
    too_large = given_effect > _MOST_RATIO * implied_effect + _UNMISSABLE_EFFECT
    wrong = (opposed | too_small | too_large) & (rows_known >= _LEAST_KNOWN)
    return {int(column): float(ratios[column]) for column in kriging.columns.live if wrong[column]}
