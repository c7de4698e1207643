"""From a model of the encoded targets to a `Fit`: its calibration, and what it can go on from."""

from dataclasses import replace

import numpy as np

from ...model import Cascade
from ..calibration.deviation import Deviation
from ..calibration.fit_deviation import fit_deviation
from ..calibration.laplace import LaplaceDeviation
from ..calibration.probabilities import fit_logits
from ..data.seen import Seen
from ..data.splits import Folds, HeldOut
from ..features.fit_scaling import unit_factor
from ..features.scaling import Scaling
from ..predictor.fit import Fit, Progress
from ..predictor.output_map import OutputMap
from ..predictor.predictor import Predictor
from ..predictor.terms import CascadeTerm
from .candidate import Candidate
from .task import Task

_IDLE_WIDTH, _IDLE_SAMPLE_ROWS = 12, 256


def concluded(task: Task, folds: Folds, model: Candidate, deviation: Deviation | None = None) -> Fit:
    """The fit of a model, calibrated on its held-out predictions unless it brings a `deviation` of its own."""
    predictor = Predictor(task.columns, model.terms, task.targets.output_map, deviation, task.targets.classes)
    if deviation is None:
        predictor = _calibrated(predictor, task, folds, model)
    if not predictor.cascade_terms:
        predictor = replace(predictor, terms=(*predictor.terms, _idle_cascade(task, predictor.terms[0].scaling)))
    return Fit(predictor, model.settings, model.history, _progress(task, folds, model))


def _idle_cascade(task: Task, scaling: Scaling) -> CascadeTerm:
    """A cascade that still gives zero, so that every model has values for torch to train. Predictions skip it."""
    backend, dtype = task.backend, task.config.dtype
    rows, _ = task.data.sample(_IDLE_SAMPLE_ROWS, np.random.default_rng(0))
    scaling = task.data.agreed(scaling.mixed(unit_factor(backend, scaling.apply(rows, backend, "float64"), 1.0)))
    widths = [scaling.n_outputs, _IDLE_WIDTH, task.n_outputs]
    return CascadeTerm(scaling, Cascade.from_widths(widths, outputs="shared", dtype=dtype, backend=backend))


def _calibrated(predictor: Predictor, task: Task, folds: Folds, model: Candidate) -> Predictor:
    if predictor.classes is not None:
        if not folds.n_held:
            return predictor
        return replace(predictor, output_map=folds.agreed(calibrated_logits(predictor.output_map, model, folds)))
    if folds.n_held:
        errors = folds.targets - model.held_out
        deviation, _ = folds.agreed(fit_deviation(model.terms, folds, model.held_out, errors, _member_position(model)))
        return replace(predictor, deviation=deviation)
    if task.config.validation_fraction == 0:
        return predictor
    return replace(predictor, deviation=spread_of_targets(task.n_outputs))


def calibrated_logits(output_map: OutputMap, model: Candidate, rows: HeldOut) -> OutputMap:
    """A classifier's map from the model's sums, which it makes roughly logits, to the likeliest logits."""
    logits = fit_logits([model.held_out * output_map.scale], rows)
    return replace(output_map, scale=output_map.scale * logits.weights, offset=logits.offsets)


def spread_of_targets(n_outputs: int) -> Deviation:
    """The deviation of a model that has had too few rows to be tested on any."""
    return LaplaceDeviation(None, np.zeros((4, n_outputs)))


def _member_position(model: Candidate) -> int | None:
    if model.member is None:
        return None
    return next(position for position, term in enumerate(model.terms) if term.function is model.member.cascade)


def _progress(task: Task, folds: Folds, model: Candidate) -> Progress:
    member = model.member
    trained = folds.fold_of_row != member.fold if member else slice(None)
    seen = Seen.nothing(folds.keys.labelled).including(folds.data, folds.keys, trained)
    return Progress(_member_position(model), None, member.steps if member else 0, task.config.seed, seen, fits=1)
