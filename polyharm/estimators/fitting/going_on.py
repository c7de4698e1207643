"""What a warm start and `partial_fit` take over from the fitted model.

They train its last term, if that is a cascade from mini-batches. Any other model stays fixed, and gets such a cascade
that starts at zero and learns what the model leaves.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...training import Result, State
from ...training.schedules import RelativeAlpha
from ..data.targets import usual_scale
from ..features.scaling import Scaling
from ..predictor.affine import Affine
from ..predictor.fit import Fit, Progress
from ..predictor.predictor import Predictor
from ..predictor.term import Term
from ..predictor.terms import LinearTerm
from . import defaults
from .conclusion import spread_of_targets
from .config import Config
from .mini_batches import MiniBatches
from .task import Task
from .trained import Trained


def prepared(earlier: Fit, task: Task) -> tuple[Fit, Progress]:
    """The fit with terms that sum to the task's encoded targets. Raises if the parameters ask for another cascade."""
    progress, predictor = earlier.progress, earlier.predictor
    assert progress is not None
    if not progress.trains_last_term:
        return replace(earlier, predictor=_as_fixed(predictor, task)), progress
    was = earlier.settings | {"dtype": predictor.terms[-1].dtype}
    for name, value in _contradictions(task.config, was, task.n_outputs).items():
        raise ValueError(f"{name} is {value!r}, but the model to go on from has {was[name]!r}. Fit a new one.")
    return earlier, progress


def fixed_terms(fit: Fit) -> tuple[Term, ...]:
    """The terms of a `prepared` fit that are not trained further."""
    assert fit.progress is not None
    return fit.predictor.terms[:-1] if fit.progress.trains_last_term else fit.predictor.terms


def train_on(stages: MiniBatches, earlier: Fit) -> Trained:
    """Train a `prepared` fit's own cascade further, with the steps' size that it had, or else a new one."""
    config, progress, alpha = stages.task.config, earlier.progress, earlier.settings.get("alpha")
    assert progress is not None
    ratio = alpha.ratio if isinstance(alpha, RelativeAlpha) else defaults.FIRST_RATIO
    if not progress.trains_last_term:
        return stages.final(stages.first_guess()._replace(ratio=ratio))
    term = earlier.predictor.terms[-1]
    average = term.function if config.average else None
    start = Result(progress.latest or term.function, State(progress.steps, config.seed), average=average)
    return stages.onwards(term.scaling, start, ratio)


def continued_history(earlier: Fit | None, history: list[dict[str, float]]) -> list[dict[str, float]]:
    """The earlier history, and then the new one with its epochs counted on."""
    past = earlier.history if earlier else []
    return past + [record | {"epoch": len(past) + record["epoch"]} for record in history]


def _as_fixed(predictor: Predictor, task: Task) -> Predictor:
    output_map, wanted = predictor.output_map, task.targets.output_map
    if predictor.classes is not None:
        unit, n = usual_scale(task.targets.loss), predictor.columns.width
        offsets = Affine(np.zeros((n, task.n_outputs)), output_map.offset / unit, predictor.backend)
        scaled = (term.remixed(np.diag(output_map.scale / unit)) for term in predictor.terms)
        terms = (*scaled, LinearTerm(Scaling.linear(np.zeros(n), np.zeros(n)), offsets))
        return replace(predictor, terms=terms, output_map=task.with_loss(task.targets.loss).targets.output_map)
    if output_map.basis is None:
        return predictor
    terms = tuple(term.remixed(output_map.basis) for term in predictor.terms)
    return Predictor(predictor.columns, terms, wanted, spread_of_targets(task.n_outputs))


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
