"""Fits a regressor's uncertainty to its held-out errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends import Array
from ..backends.placement import on_host
from ..data.dataset import Dataset
from ..data.splits import Folds
from ..features.columns import EncodedRows
from ..terms.term import Term
from .calibrated import CalibratedDeviation, kept_runs
from .calibration import MOST_COLUMNS, HeldOut, Source, calibrate
from .column_doubts import ColumnDoubts
from .deviation import Deviation
from .error_shape import ErrorShape
from .errors import bulk_spread, loadings_of
from .local_factor import LocalFactor
from .process import ErrorProcess, Posterior, bind_source
from .reference import reference_source

# At most about this many held-out rows are calibrated on, and this many of their numbers.
_CALIBRATION_ROWS, _CALIBRATION_NUMBERS = 3000, 2**21
_SAMPLE_ROWS, _ROWS_BETWEEN = 1000, 64
# A system that is nearly singular resolves no less than this, and its variance can't tell.
_ROUNDING = 1e-6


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
    data, backend, generator = folds.data, folds.data.backend, np.random.default_rng(0)
    rows, y = data.sample(_SAMPLE_ROWS, generator)
    runs = backend.to_host(rows).astype(np.float64)
    doubts = ColumnDoubts.of(terms, rows, np.median(runs, axis=0), np.stack(data.extremes()), errors)

    is_own_used = np.zeros(len(folds.held), dtype=bool)
    most_rows = min(_CALIBRATION_ROWS, _CALIBRATION_NUMBERS // runs.shape[1])
    is_own_used[folds.held.sample_positions(most_rows, generator)] = True
    used, is_used = folds.held.subset(is_own_used), data.joined(is_own_used)
    held_rows = backend.asarray(used.gathered()[0], "float64")
    held = HeldOut(backend.to_host(held_rows), held_out[is_used], errors[is_used], folds.held_groups[is_used])

    if posteriors:
        sources = [_source_of(posterior, is_used, held_rows) for posterior in posteriors]
        misses = _misses(terms, rows, data.encode(y))
    else:
        sources, misses = [reference_source(terms, rows, doubts, held_rows)], np.zeros(errors.shape[1])
    deviation, deviations = _calibrated(held, sources, doubts.most_telling(MOST_COLUMNS), misses, runs)
    if isinstance(used.X, EncodedRows):
        gaps = np.isnan(used.joined(on_host(used.take(used.X.values))))
        doubts = doubts.after_gaps(gaps[:, used.X.encoding.owners], held.errors, deviations)

    record, shape = folds.agreed((replace(deviation, doubts=doubts).record(), ErrorShape.of(held.errors / deviations)))
    return CalibratedDeviation.from_record(record, backend), shape


def fit_stream_uncertainty(
    terms: Sequence[Term], latest: Dataset, extremes: np.ndarray, forecasts: np.ndarray, errors: np.ndarray
) -> tuple[Deviation, ErrorShape]:
    """Likewise from a stream's `forecasts` (v, m), its `latest` rows, and its columns' `extremes` (2, n).

    The forecasts' rows have gone by, so the errors are taken to be noise whose size follows the prediction.
    """
    rows, _ = latest.sample(_SAMPLE_ROWS, np.random.default_rng(0))
    runs = latest.backend.to_host(rows).astype(np.float64)
    count, n_outputs = errors.shape
    held = HeldOut(np.zeros((count, 0)), forecasts, errors, np.arange(count))
    deviation, deviations = _calibrated(held, [Source.of_noise(count)], np.arange(0), np.zeros(n_outputs), runs)
    doubts = ColumnDoubts.of(terms, rows, extremes.mean(axis=0), extremes, errors)
    return replace(deviation, doubts=doubts), ErrorShape.of(errors / deviations)


def spread_of_targets(n_outputs: int) -> Deviation:
    """The deviation of a model that has had too few rows to be tested on any: 1 everywhere."""
    zeros, ones = np.zeros(n_outputs), np.ones(n_outputs)
    process = ErrorProcess(None, False, ones, zeros, zeros, zeros, LocalFactor.flat(n_outputs, 1))
    return CalibratedDeviation((process,), None, zeros[None], np.zeros((0, 1)))


def _calibrated(
    held: HeldOut, sources: list[Source], columns: np.ndarray, misses: np.ndarray, runs: np.ndarray
) -> tuple[CalibratedDeviation, np.ndarray]:
    """The deviation without doubts about columns, and what it gives the held-out rows, (v, m)."""
    found = []
    for source, sums in zip(sources, np.split(np.arange(len(misses)), len(sources)), strict=True):
        served = held._replace(predictions=held.predictions[:, sums], errors=held.errors[:, sums])
        found.append(calibrate(served, source, columns, misses[sums], _ROUNDING**2))
    processes, parts = zip(*found, strict=True)
    deviations, runs = np.hstack(parts), kept_runs(runs, np.random.default_rng(0))
    return CalibratedDeviation(processes, None, loadings_of(held.errors / deviations), runs), deviations


def _source_of(posterior: Posterior, is_used: np.ndarray, held_rows: Array) -> Source:
    """What a posterior says of the held-out rows that are used."""
    term, backend, variances = posterior.term, posterior.term.backend, posterior.held_out[is_used, None]
    inputs, _ = term.inputs(held_rows, "float64")
    places, others = backend.to_host(inputs) * term.function.metric, np.flatnonzero(np.isnan(variances))
    if len(others):
        variances[others, 0] = backend.to_host(term.function.variance(backend.take_rows(inputs, others)))
    if not posterior.is_calibrated:
        return Source(term, False, places, variances, posterior.noise, posterior.amplitude, posterior.optimism)
    # Those variances are the mean over the outputs, with noise. Between the rows, the spline shows each one's share.
    between = (held_rows + backend.xp.roll(held_rows, 1, axis=0))[: min(_ROWS_BETWEEN, len(places)), :] / 2
    sizes = np.median(backend.to_host(bind_source(term, True, backend)(between)[1]), axis=0) + 1e-300
    noise = term.function.calibration.noise
    variances = np.maximum(variances - noise.mean(), 0) * sizes / sizes.mean()
    return Source(term, True, places, variances, noise, posterior.amplitude, posterior.optimism)


def _misses(terms: Sequence[Term], rows: Array, targets: Array) -> np.ndarray:
    """The variance (m,) of the errors at some of the rows that the model was fitted to."""
    backend = terms[0].backend
    predictions = sum(backend.asarray(term.outputs_in_chunks(rows), "float64") for term in terms)
    return bulk_spread(backend.to_host(targets - predictions)) ** 2
