"""The regressor's default fit."""

from ..predictor.fit import Fit
from .blend import blend
from .conclusion import concluded
from .linear import linear_candidate
from .members import mini_batch_candidate
from .one_cascade import fit_one_cascade
from .task import Task
from .validation import folds_for


def fit_regression(task: Task) -> Fit:
    """The blend of the candidates that pay on the held-out rows."""
    folds = folds_for(task)
    if not folds.n_held:
        return fit_one_cascade(task)
    candidates = [linear_candidate(task, folds), mini_batch_candidate(task, folds)]
    return concluded(task, folds, blend(candidates, folds))
