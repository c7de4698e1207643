"""The classifier's default fit."""

from ...training.losses import CrossEntropy
from ..predictor.fit import Fit
from .blend import blend_logits
from .conclusion import concluded
from .linear import linear_candidate
from .members import mini_batch_candidate
from .one_cascade import fit_one_cascade
from .task import Task
from .validation import folds_for


def fit_classification(task: Task) -> Fit:
    """The blend of the candidates that pay on the held-out rows."""
    folds = folds_for(task)
    if not folds.n_held:
        return fit_one_cascade(task)
    candidates = [mini_batch_candidate(task, folds), linear_candidate(task, folds)]
    return concluded(task.with_loss(CrossEntropy()), folds, blend_logits(candidates, folds))  # they give logits
