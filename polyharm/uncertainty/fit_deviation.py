"""Calibrates a `LaplaceDeviation` on a model's held-out errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends import Array, spans
from ..data.dataset import Dataset
from ..data.splits import Folds
from ..features.fit_scaling import real_ranges, reciprocal
from ..terms.term import Term
from .errors import effective_rows
from .laplace import LaplaceDeviation, anchor_count, likeliest, output_signs

_CALIBRATION_ROWS = 3000
# With fewer held-out rows, none can be spared as anchors, and they could not show what the anchors are worth.
_LEAST_ROWS_FOR_ANCHORS = 20
SLOPE_ROWS = 256
# Beyond the data, a trend is taken to be wrong by about this share of its slope.
_DOUBT = 0.5
_LEAST_SQUARED_ERROR = 1e-14


def fit_deviation(
    terms: Sequence[Term], folds: Folds, held_out: np.ndarray, errors: np.ndarray, cascade: int | None
) -> tuple[LaplaceDeviation, np.ndarray]:
    """The deviation of a sum of terms, and some of its held-out errors divided by it.

    Args:
        held_out: The held-out predictions, (v, s).
        errors: The targets less those, in the deviation's units.
        cascade: The position of a term whose cascade has all the outputs, and shows which rows are unfamiliar.
    """
    generator = np.random.default_rng(0)
    groups = folds.held_groups
    if cascade is None or folds.n_held < _LEAST_ROWS_FOR_ANCHORS:
        deviation, signs = LaplaceDeviation(None, np.zeros(0)), output_signs(np, held_out)
    else:
        deviation, signs, used = _anchored(terms, folds, cascade, generator)
        errors, groups = errors[used], groups[used]
    rows, _ = folds.data.sample(SLOPE_ROWS, generator)
    deviation, standard_errors = calibrated(deviation, signs, errors, effective_rows(groups))
    return replace(deviation, box=box_of(terms, rows, folds.data.extremes(), errors)), standard_errors


def calibrated(
    deviation: LaplaceDeviation, signs: np.ndarray, errors: np.ndarray, n_independent: int
) -> tuple[LaplaceDeviation, np.ndarray]:
    """The deviation with the coefficients that fit `errors` (v, s), and those divided by it."""
    coefficients = likeliest(signs, errors**2 + _LEAST_SQUARED_ERROR, n_independent)
    return replace(deviation, coefficients=coefficients), errors / np.exp(0.5 * np.sum(signs * coefficients, axis=1))


def box_of(
    terms: Sequence[Term], rows: Array, extremes: tuple[np.ndarray, np.ndarray], errors: np.ndarray
) -> np.ndarray:
    """A deviation's box. It grows along a column as the model does on some `rows`, and by its error in each range."""
    backend, xp = terms[0].backend, terms[0].backend.xp
    # Random signs sum the outputs' squared gradients, on average, in one pass.
    signs = backend.asarray(np.random.default_rng(0).choice([-1.0, 1.0], (rows.shape[0], errors.shape[1])), "float64")
    gradients = xp.sum(xp.stack([term.vjp(rows, "float64")[1](signs) for term in terms]), axis=0)
    slopes = np.sqrt(backend.to_host(xp.mean(gradients * gradients, axis=0)) / errors.shape[1])
    by_range = np.sqrt(np.mean(errors**2) + _LEAST_SQUARED_ERROR) * reciprocal(real_ranges(*extremes, rows))
    return np.stack([*extremes, np.hypot(_DOUBT * slopes, by_range)])


def _anchored(
    terms: Sequence[Term], folds: Folds, cascade: int, generator: np.random.Generator
) -> tuple[LaplaceDeviation, np.ndarray, np.ndarray]:
    """A deviation with anchors, its signs at some held-out rows, and a mask (v,) of those rows."""
    term, backend = terms[cascade], terms[cascade].backend
    anchors, is_usable = _anchor_rows(folds, anchor_count(term.function.copies), generator)
    scaled = backend.to_host(term.inputs(anchors.gathered()[0], term.dtype)[0])
    deviation = LaplaceDeviation(scaled, np.zeros(0), cascade)

    used = is_usable & (generator.random(len(is_usable)) * folds.data.total(is_usable.sum()) < _CALIBRATION_ROWS)
    rows, _ = folds.held.subset(used).gathered()
    signs = [backend.to_host(deviation.signs(terms, rows[span, :])) for span in spans(rows.shape[0], 512)]
    return deviation, np.concat(signs), folds.data.joined(used)


def _anchor_rows(folds: Folds, most: int, generator: np.random.Generator) -> tuple[Dataset, np.ndarray]:
    """The anchors, and a mask of this process's held-out rows that are new to them, as later rows will be."""
    data, keys = folds.data, folds.keys.group
    is_never_held = np.ones(len(data), dtype=bool)
    is_never_held[folds.held_positions] = False
    if 2 * data.total(is_never_held.sum()) >= data.total_rows():
        pool, is_usable = data.subset(is_never_held), np.ones(len(folds.held), dtype=bool)
    else:
        # The greatest keys are whole groups, and are the last to be held out.
        everyones = data.joined(np.quantile(keys, [1 - min(0.25, most / data.total_rows())], method="lower"))
        is_anchor = keys >= everyones.min()
        pool, is_usable = data.subset(is_anchor), ~is_anchor[folds.held_positions]
        if not data.total(is_usable.sum()):
            is_usable[:] = True
    return pool.subset(pool.sample_positions(most, generator)), is_usable
