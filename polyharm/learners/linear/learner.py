"""The linear learner: ridge regression for real targets, and logistic regression for classes."""

from dataclasses import dataclass

import numpy as np

from ...data.splits import Folds
from ...terms.affine import Affine
from ...terms.terms import LinearTerm
from ...training.losses import Huber, Poisson
from ..candidate import Candidate
from ..learner import ALWAYS, Brief, Learner, Outcome
from ..task import Task
from .descent import descend, log_loss, poisson_loss
from .design import Design, sample_of, standard_scaling
from .ridge import ridge
from .robust import robustly

# The sample's limits: in rows, and in the numbers that its features or its outputs hold.
_FEWEST_ROWS, _MOST_ROWS, _MOST_NUMBERS = 2000, 30_000, 2**23

# Logistic regression with more slopes than this is costly, and first gets a trial on so many rows.
_COSTLY_SLOPES, _TRIAL_ROWS = 300, 1000
# More rows may bring the error down to this share of the trial's.
_REACH = 0.8


@dataclass(frozen=True)
class Linear(Learner):
    """A linear model of the columns, so its trend carries on beyond the data. A classifier's outputs are logits."""

    follows_trial: bool = False

    def promise(self, brief: Brief) -> float:
        return _REACH * brief.lag_of("linear") if self.follows_trial else ALWAYS

    def learn(self, brief: Brief) -> Outcome:
        task, folds = brief.task, brief.folds
        n_rows = min(task.data.total_rows(), _most_rows(task, folds))
        is_costly = task.targets.classes is not None and task.data.X.shape[1] * task.n_outputs >= _COSTLY_SLOPES
        if is_costly and n_rows >= 4 * _TRIAL_ROWS and not self.follows_trial:
            return Outcome([linear_candidate(task, folds, _TRIAL_ROWS)], [Linear(follows_trial=True)])
        return Outcome([linear_candidate(task, folds, _most_rows(task, folds))])


def linear_candidate(task: Task, folds: Folds, most_rows: int) -> Candidate:
    """The model of a sample of about so many rows."""
    backend = task.backend
    rows = sample_of(folds, most_rows, np.random.default_rng(task.config.seed))
    scaling = standard_scaling(rows, _unused_features(task), backend)
    design = Design.of(rows, scaling, backend)
    coefficients = _regression(task, design) if task.targets.classes is None else _logistic(design)

    slopes = backend.to_host(design.axes @ backend.asarray(coefficients[..., :-1], "float64").mT)
    scaling, slopes, intercepts = folds.data.agreed((scaling, slopes, coefficients[..., -1]))
    terms = [LinearTerm(scaling, Affine(*version, backend)) for version in zip(slopes, intercepts, strict=True)]
    held_out = folds.predictions(lambda fold, X: terms[fold].outputs(X, "float64"))
    return Candidate("linear", (terms[-1],), held_out, [(term,) for term in terms[:-1]])


def _most_rows(task: Task, folds: Folds) -> int:
    """The most rows that a linear model is fitted to."""
    width = max(task.data.X.shape[1], 4 * (folds.n_folds + 1) * task.n_outputs)
    return int(np.clip(min(task.config.effort, 1) * min(_MOST_NUMBERS // width, _MOST_ROWS), _FEWEST_ROWS, _MOST_ROWS))


def _unused_features(task: Task) -> np.ndarray:
    """A mask of the indicators of categories that have an effect for every level, which would fight with them."""
    encoding = task.columns.encoding
    if encoding is None:
        return task.target_features
    return encoding.is_of_kind("level") & np.isin(encoding.owners, encoding.owners[task.target_features])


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
