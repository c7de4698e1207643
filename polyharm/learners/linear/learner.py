"""The linear candidate: ridge regression for real targets, and logistic regression for classes."""

import numpy as np

from ...data.splits import Folds
from ...terms.affine import Affine
from ...terms.terms import LinearTerm
from ...training.losses import Huber, Poisson
from ..candidate import Candidate
from ..task import Task
from .descent import descend, log_loss, poisson_loss
from .design import Design, sample_of, standard_scaling
from .ridge import ridge
from .robust import robustly

# The sample's limits: in rows, and in the numbers that its features or its outputs hold.
_FEWEST_ROWS, _MOST_ROWS, _MOST_NUMBERS = 2000, 30_000, 2**23


def linear_candidate(task: Task, folds: Folds, most_rows: int | None = None) -> Candidate:
    """A linear model of the columns, so its trend carries on beyond the data. A classifier's outputs are logits.

    It is fitted to a sample of `most_rows`, by default `usual_sample_size`.
    """
    backend, most_rows = task.backend, most_rows or usual_sample_size(task, folds)
    rows = sample_of(folds, most_rows, np.random.default_rng(task.config.seed))
    scaling = standard_scaling(rows, backend)
    design = Design.of(rows, scaling, backend)
    coefficients = _regression(task, design) if task.targets.classes is None else _logistic(design)

    slopes = backend.to_host(design.axes @ backend.asarray(coefficients[..., :-1], "float64").mT)
    scaling, slopes, intercepts = folds.data.agreed((scaling, slopes, coefficients[..., -1]))
    terms = [LinearTerm(scaling, Affine(*version, backend)) for version in zip(slopes, intercepts, strict=True)]
    held_out = folds.predictions(lambda fold, X: terms[fold].outputs(X, "float64"))
    return Candidate((terms[-1],), held_out, name="linear")


def usual_sample_size(task: Task, folds: Folds) -> int:
    """The most rows that a linear model is fitted to."""
    width = max(task.data.X.shape[1], 4 * (folds.n_folds + 1) * task.n_outputs)
    return int(np.clip(min(task.config.effort, 1) * min(_MOST_NUMBERS // width, _MOST_ROWS), _FEWEST_ROWS, _MOST_ROWS))


def _regression(task: Task, design: Design) -> np.ndarray:
    if isinstance(task.targets.loss, Poisson):
        return descend(design, poisson_loss, _flat_start(design), 1.0)
    return robustly(design, ridge(design), wants_mean=not isinstance(task.targets.loss, Huber))


def _logistic(design: Design) -> np.ndarray:
    backend, weights = design.backend, design.rows.training[-1]
    one_hot = backend.asarray(design.rows.targets > 0.5, "float64")
    rates = (backend.to_host(backend.asarray(weights, "float64") @ one_hot) + 0.5) / (weights.sum() + 1)
    start = _flat_start(design)
    start[..., -1] = np.log(rates / (1 - rates))
    return descend(design.with_targets(one_hot), log_loss, start, 0.5 * float(np.mean(rates * (1 - rates))))


def _flat_start(design: Design) -> np.ndarray:
    return np.zeros((len(design.rows.training), design.rows.targets.shape[1], len(design.variances) + 1))
