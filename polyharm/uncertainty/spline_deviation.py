"""The deviation of a predictor that is one spline. It is calibrated when it is first asked for, so fits stay quick."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..backends import Array
from ..features.fit_scaling import reciprocal
from ..terms.term import Term
from ..terms.terms import SplineTerm
from .calibrated import CalibratedDeviation, kept_runs
from .calibration import MOST_COLUMNS, HeldOut, Source, calibrate
from .deviation import Deviation
from .errors import loadings_of
from .local_factor import LocalFactor
from .process import ErrorProcess

_CALIBRATION_ROWS, _CALIBRATION_PATCHES = 8000, 1000
_FEWEST_ERRORS = 3


@dataclass(frozen=True, eq=False)
class SplineDeviation(Deviation):
    """Stands for the `CalibratedDeviation` of a spline whose inputs are the rows themselves."""

    kind = "left_out"

    @cached_property
    def _found(self) -> dict[Term, CalibratedDeviation]:
        return {}

    def correlated(self, terms: Sequence[Term]) -> CalibratedDeviation:
        (term,) = terms
        assert isinstance(term, SplineTerm)
        if term not in self._found:
            self._found[term] = _calibrated_on_left_out(term)
        return self._found[term]

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        return self.correlated(terms).bind(terms)


def _calibrated_on_left_out(term: SplineTerm) -> CalibratedDeviation:
    spline, backend, generator = term.function, term.backend, np.random.default_rng(0)
    calibration, samples, left_out = (
        spline.calibration,
        spline.samples,
        spline.some_left_out(_CALIBRATION_PATCHES).usable(),
    )
    left_out = left_out.take(generator.permutation(len(left_out.samples))[:_CALIBRATION_ROWS])
    unscaled, ones = reciprocal(spline.metric), np.ones(spline.n_outputs)
    runs = kept_runs(samples.points, generator) * unscaled
    if len(left_out.samples) < _FEWEST_ERRORS:
        process = ErrorProcess(
            term, True, calibration.noise + 1e-300, ones, ones, 0 * ones, LocalFactor.flat(len(ones), spline.n_inputs)
        )
        return CalibratedDeviation((process,), None, 0 * ones[None], runs)

    variances = backend.to_host(calibration.without_noise(backend.asarray(np.exp(left_out.log_variances()), "float64")))
    # A sample may have any weight, or be the mean of many rows. Its error is scaled to that of one usual row.
    own_noise = left_out.smoothing[:, None] * left_out.amplitudes().mean(axis=0)
    errors = left_out.residuals * np.sqrt((variances + calibration.noise) / (variances + own_noise + 1e-300))
    places = samples.points[left_out.samples]
    predictions = samples.values[left_out.samples] - left_out.residuals
    held = HeldOut(places * unscaled, predictions, errors, spline.companions[left_out.samples])

    source = Source(term, True, places, variances, calibration.noise, amplitude=1.0)
    process, deviations = calibrate(held, source, np.flatnonzero(spline.metric)[:MOST_COLUMNS])
    return CalibratedDeviation((process,), None, loadings_of(errors / deviations), runs)
