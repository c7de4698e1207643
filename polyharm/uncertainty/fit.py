"""Fits a regressor's uncertainty to its held-out errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.dataset import Dataset
from ..data.splits import Folds
from ..terms.term import Term, summed
from ..terms.terms import CascadeTerm
from .deviation import Deviation
from .error_shape import ErrorShape
from .fit_deviation import SLOPE_ROWS, box_of, calibrated, fit_deviation
from .laplace import LaplaceDeviation, output_signs
from .process import Posterior, ProcessDeviation

_MISS_ROWS = 500


def fit_uncertainty(
    terms: Sequence[Term], folds: Folds, held_out: np.ndarray, errors: np.ndarray, posteriors: Sequence[Posterior]
) -> tuple[Deviation, ErrorShape]:
    """The size and the shape of a model's errors. Every process gets the same ones.

    Args:
        terms: Their sum is the model of the encoded targets.
        folds: They hold out v rows, at least 3.
        held_out: The model's held-out predictions, (v, m).
        errors: The targets less those, in the deviation's units.
        posteriors: None, one for all outputs, or one for each. Their splines need not be among the terms.
    """
    deviation: Deviation
    if posteriors:
        deviation, standard_errors = ProcessDeviation.fit(posteriors, errors, _misses(terms, folds.data))
    else:
        found = fit_deviation(terms, folds, held_out, errors, _whole_cascade(terms))
        deviation, standard_errors = folds.agreed(found)
    return deviation, ErrorShape.of(standard_errors)


def fit_stream_uncertainty(
    terms: Sequence[Term], latest: Dataset, extremes: np.ndarray, forecasts: np.ndarray, errors: np.ndarray
) -> tuple[Deviation, ErrorShape]:
    """Likewise from a stream's `forecasts` (v, m), its `latest` rows, and its columns' `extremes` (2, n)."""
    deviation, standard_errors = calibrated(spread_of_targets(0), output_signs(np, forecasts), errors, len(errors))
    rows, _ = latest.sample(SLOPE_ROWS, np.random.default_rng(0))
    box = box_of(terms, rows, (extremes[0], extremes[1]), errors)
    return replace(deviation, box=box), ErrorShape.of(standard_errors)


def spread_of_targets(n_outputs: int) -> LaplaceDeviation:
    """The deviation of a model that has had too few rows to be tested on any."""
    return LaplaceDeviation(None, np.zeros((4, n_outputs)))


def _misses(terms: Sequence[Term], data: Dataset) -> np.ndarray:
    """The median squared error (m,) on some of the rows that the model was fitted to."""
    rows, y = data.sample(_MISS_ROWS, np.random.default_rng(0))
    misses = data.encode(y) - summed(terms, rows, "float64")
    return np.median(data.backend.to_host(misses) ** 2, axis=0)


def _whole_cascade(terms: Sequence[Term]) -> int | None:
    """The position of the first cascade that has all the outputs."""
    for position, term in enumerate(terms):
        if isinstance(term, CascadeTerm) and term.function.widths[-1] == term.n_outputs:
            return position
    return None
