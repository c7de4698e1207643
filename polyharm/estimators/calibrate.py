"""From a model of the encoded targets to a `Fit`: its calibration, and what it can go on from."""

from dataclasses import replace

import numpy as np

from ..backends import get_backend
from ..backends.placement import on_host
from ..data.seen import Seen
from ..data.splits import Folds
from ..data.targets import ClassTargets, usual_scale
from ..learners.candidate import Candidate, Findings
from ..learners.task import Task
from ..predictor.predictor import Predictor
from ..terms.output_map import OutputMap
from ..uncertainty.components import with_variance_map
from ..uncertainty.errors import bulk_spread
from ..uncertainty.fit import fit_stream_uncertainty, fit_uncertainty, spread_of_targets
from ..uncertainty.probabilities import Judged, fit_logits
from .fit import Fit, Progress
from .stream import Stream

# A blend can meet fewer held-out rows than this exactly, by chance.
_LEAST_ERRORS = 3
# An error of more spreads than this is no noise, and must not raise every prediction.
_WILD = 5.0


def concluded(task: Task, folds: Folds, model: Candidate) -> Fit:
    """The fit of a model, calibrated on its held-out predictions."""
    predictor = Predictor(task.columns, model.terms, task.targets.output_map, classes=task.targets.classes)
    predictor, settings = _calibrated(predictor, task, folds, model), model.settings
    if folds.n_held and task.targets.classes is None:
        settings = settings | {"held_out_error": _own_errors(predictor.output_map, folds, model.held_out).tolist()}
    progress = Progress.at_start(task.config.seed, task.keys.labelled)
    seen = Seen.nothing(task.keys.labelled).including(task.data, task.keys)
    return Fit(predictor, settings, model.history, replace(progress, seen=seen, fits=1))


def _calibrated(predictor: Predictor, task: Task, folds: Folds, model: Candidate) -> Predictor:
    if isinstance(task.targets, ClassTargets):
        if not folds.n_held:
            return predictor
        return replace(predictor, output_map=folds.agreed(_calibrated_logits(task, model.held_out, folds)))
    if folds.n_held >= _LEAST_ERRORS:
        errors = folds.known_errors(task.targets.errors(model.held_out, folds.targets))
        output_map, shifts = _aimed_at_means(predictor.output_map, errors, model.findings)
        posteriors = model.findings.posteriors() if model.findings else []
        deviation, shape = fit_uncertainty(model.terms, folds, model.held_out, errors - shifts, posteriors)
        output_map = with_variance_map(output_map, folds, model.held_out, _standardised(task, folds))
        return replace(predictor, output_map=output_map, deviation=deviation, error_shape=shape)
    if task.config.validation_fraction == 0:
        return predictor
    return replace(predictor, deviation=spread_of_targets(task.n_outputs))


def _aimed_at_means(
    output_map: OutputMap, errors: np.ndarray, findings: Findings | None
) -> tuple[OutputMap, np.ndarray]:
    """The map that gives the mean of noisy targets, where undoing a warp would give their median. Also its shift in u.

    This is Duan's smearing estimate, from the share of the held-out errors (v, m) that is noise.
    """
    warps = output_map.warps
    if warps is None or output_map.basis is not None:
        return output_map, np.zeros(errors.shape[1])
    if findings is not None:
        errors = errors * np.minimum(1, findings.noise / (np.sqrt(np.mean(errors**2, axis=0)) + 1e-300))
    limits = _WILD * bulk_spread(errors)
    factors = np.mean(np.exp(warps * np.clip(errors - errors.mean(axis=0), -limits, limits)), axis=0)
    return replace(output_map, scale=output_map.scale * factors), np.log(factors) / np.where(warps == 0, 1, warps)


def _own_errors(output_map: OutputMap, folds: Folds, held_out: np.ndarray) -> np.ndarray:
    """The RMSE (s,) of held-out sums, in the user's units."""
    held = folds.held
    errors = output_map.apply(held_out, get_backend("numpy"), "float64") - held.joined(on_host(held.take(held.y)))
    return np.sqrt(np.average(folds.known_errors(errors) ** 2, axis=0, weights=folds.weights))


def _standardised(task: Task, folds: Folds) -> np.ndarray:
    """The held-out rows' own targets (v, s), where the folds' are components."""
    targets = replace(task.targets, output_map=replace(task.targets.output_map, basis=None, variance_map=None))
    held = targets.encoded(folds.held)
    return held.joined(task.backend.to_host(held.encode(held.take(held.y))))


def _calibrated_logits(task: Task, sums: np.ndarray, rows: Judged) -> OutputMap:
    """A classifier's map from its held-out `sums` to the likeliest logits."""
    usual = usual_scale(task.targets.loss)
    logits = fit_logits([sums * usual], rows)
    return replace(
        task.targets.output_map, scale=np.repeat(usual * logits.weights, task.n_outputs), offset=logits.offsets
    )


def calibrated_on_stream(predictor: Predictor, task: Task, stream: Stream) -> Predictor:
    """The predictor, calibrated on the stream's forecasts. The task has the latest rows."""
    forecasts = stream.forecasts
    if isinstance(task.targets, ClassTargets):
        return replace(predictor, output_map=_calibrated_logits(task, forecasts.sums, forecasts))
    errors = task.targets.errors(forecasts.sums, forecasts.targets)
    deviation, shape = fit_stream_uncertainty(predictor.terms, task.data, stream.extremes, forecasts.sums, errors)
    return replace(predictor, deviation=deviation, error_shape=shape)
