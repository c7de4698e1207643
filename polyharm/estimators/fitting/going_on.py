"""What a warm start and `partial_fit` take over from the fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...training import Result, State
from ...training.schedules import RelativeAlpha
from ..features.scaling import Scaling
from ..predictor.affine import Affine
from ..predictor.fit import Fit, Progress
from ..predictor.predictor import Predictor
from ..predictor.term import Term
from ..predictor.terms import LinearTerm
from . import defaults
from .config import Config
from .mini_batches import MiniBatches, Trained


def progress_of(earlier: Fit, config: Config) -> Progress:
    """Where an earlier fit stopped. Raises if the parameters ask for another cascade than the one it has."""
    progress = earlier.progress
    assert progress is not None
    if progress.term is None:
        return progress
    was = earlier.settings | {"dtype": earlier.predictor.terms[progress.term].dtype}
    for name, value in _contradictions(config, was, earlier.predictor.output_map.n_outputs).items():
        raise ValueError(f"{name} is {value!r}, but the model to go on from has {was[name]!r}. Fit a new one.")
    return progress


def _contradictions(config: Config, was: dict[str, Any], n_outputs: int) -> dict[str, Any]:
    """The given parameters that a trained cascade doesn't meet, and can't be changed to."""
    exact = {"hidden_widths": config.hidden_widths, "dtype": config.dtype if config.dtype_is_given else None}
    if n_outputs > 1:
        exact["outputs"] = config.outputs
    found: dict[str, Any] = {name: value for name, value in exact.items() if value is not None and value != was[name]}
    # These are limits, which few rows or columns may not have reached.
    if config.n_points is not None and not min(1, config.n_points) <= was["n_points"] <= config.n_points:
        found["n_points"] = config.n_points
    if config.projection is not None and not 0 < (was["projection"] or 0) <= config.projection:
        found["projection"] = config.projection
    if not config.may_project and was["projection"] is not None:
        found["projection"] = None
    meets = {"none": (None,), "robust": ("robust",), "ramps": ("ramps", "robust")}
    if config.scaling is not None and was["scaling"] not in meets[config.scaling]:
        found["scaling"] = None if config.scaling == "none" else config.scaling
    return found


def train_on(stages: MiniBatches, term: Term, progress: Progress, settings: dict[str, Any]) -> Trained:
    """Train a fitted cascade further, with the steps' size that it had."""
    config, alpha = stages.task.config, settings["alpha"]
    average = term.function if config.average else None
    start = Result(progress.latest or term.function, State(progress.steps, config.seed), average=average)
    ratio = alpha.ratio if isinstance(alpha, RelativeAlpha) else defaults.FIRST_RATIO
    return stages.onwards(term.scaling, start, ratio)


def continued_history(earlier: Fit | None, history: list[dict[str, float]]) -> list[dict[str, float]]:
    """The earlier history, and then the new one with its epochs counted on."""
    past = earlier.history if earlier else []
    return past + [record | {"epoch": len(past) + record["epoch"]} for record in history]


def terms_of(predictor: Predictor) -> tuple[Term, ...]:
    """Terms that sum to a regressor's encoded targets, or to a classifier's logits."""
    output_map, n = predictor.output_map, predictor.terms[0].scaling.n_inputs
    if predictor.classes is None:
        basis = output_map.basis
        return predictor.terms if basis is None else tuple(term.remixed(basis) for term in predictor.terms)
    offsets = Affine(np.zeros((n, output_map.n_outputs)), output_map.offset, predictor.backend)
    scaled = (term.remixed(np.diag(output_map.scale)) for term in predictor.terms)
    return (*scaled, LinearTerm(Scaling.linear(np.zeros(n), np.zeros(n)), offsets))


def is_one_cascade(fit: Fit) -> bool:
    """Whether the model is nothing but the cascade that it can train further."""
    terms = fit.predictor.terms
    return fit.progress is not None and fit.progress.term is not None and len(terms) == 1 and terms[0].mix is None


def with_calibration_of(earlier: Fit, predictor: Predictor) -> Predictor:
    """A cascade's predictor, with the calibration that it had before it was trained further."""
    return replace(predictor, output_map=earlier.predictor.output_map, deviation=earlier.predictor.deviation)
