"""The one measure by which a fit decides what to try next."""

import numpy as np

from ..data.splits import Folds
from ..data.targets import ClassTargets
from ..uncertainty.probabilities import fit_logits
from .task import Task

_WILD = 5.0


def relative_errors(task: Task, folds: Folds, held_out: np.ndarray) -> np.ndarray:
    """For each part, the held-out error over the targets' spread. For classes it is the root of the log loss."""
    if isinstance(task.targets, ClassTargets):
        return folds.agreed(np.array([fit_logits([held_out], folds).loss ** 0.5]))
    squares = folds.known_errors(task.targets.errors(held_out, folds.targets)) ** 2
    # A few wild targets, which every candidate misses, must not hide the differences between candidates.
    limits = _WILD**2 * np.quantile(squares, 0.98, axis=0, method="lower")
    squares = np.average(np.minimum(squares, limits), axis=0, weights=folds.weights)
    variances = folds.targets.var(axis=0)
    ratios = [squares[part].sum() / (variances[part].sum() or 1.0) for part in task.parts]
    return folds.agreed(np.sqrt(ratios) + 1e-100)
