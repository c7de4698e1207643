"""A plain spline on a few of the rows, which shows where rows are unfamiliar to a model that brings no spline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends import Array
from ..features import fit_scaling
from ..splines import fit_exact
from ..terms.term import Term, summed
from ..terms.terms import SplineTerm
from .calibration import Source
from .column_doubts import ColumnDoubts
from .process import bind_source

_MOST_POINTS, _MOST_COLUMNS = 200, 16
_TWIN = 0.01


def reference_source(terms: Sequence[Term], rows: Array, doubts: ColumnDoubts, held_rows: Array) -> Source:
    """The process of a spline through the model at some training `rows`, in the columns that matter most to it."""
    backend, rows = terms[0].backend, rows[: min(_MOST_POINTS, rows.shape[0]), :]
    ranges = fit_scaling.real_ranges(doubts.extremes[0], doubts.extremes[1], rows)
    robust = fit_scaling.robust_columns(fit_scaling.column_quantiles(backend, rows), ranges)
    effects = doubts.effects.sum(axis=1)
    factors = np.sqrt(effects / (effects.sum() or 1.0) + 0.01 / len(effects))
    selection = np.arange(len(effects))[:, None] == doubts.most_telling(_MOST_COLUMNS)
    scaling = replace(robust, mix=factors[:, None] * selection)

    # The linear kernel has no length to learn, and its variance grows without bound.
    points, values = scaling.apply(rows, backend, "float64"), summed(terms, rows, "float64")
    spline = fit_exact(points, values, kernel="linear", backend=backend)
    term, left_out = SplineTerm(scaling, spline), spline.some_left_out(0).usable()
    if not len(left_out.variances):  # all rows are one
        return Source.of_noise(held_rows.shape[0])
    usual = float(np.median(left_out.variances))
    places, variances = map(backend.to_host, bind_source(term, False, backend)(held_rows))
    # A held-out row may be one of the points or its twin, where the model's errors don't vanish as the spline's do.
    variances = np.where(variances < _TWIN * usual, usual, variances)
    return Source(term, False, places, variances, usual, float(left_out.amplitudes().mean()))
