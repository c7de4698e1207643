"""How many rows a fit holds out, and in how many folds."""

import numpy as np

from ..data.labels import class_sizes
from ..data.splits import Folds
from ..learners.cascade.defaults import is_wide, member_count
from ..learners.task import Task

# Up to this many rows, every one is held out by some fold. The second limit is for a low effort.
_CROSS_VALIDATED_ROWS, _QUICKLY_CROSS_VALIDATED_ROWS = 5000, 500
_USUAL_SHARE = 0.1
# A fold tries to hold out this many rows, and this many outside the commonest class, but never over a quarter.
_LEAST_ROWS, _LEAST_OF_A_CLASS, _MOST_SHARE = 10, 25, 0.25
# The most numbers in the held-out targets, which lie on the host, that a rare class may ask for.
_MOST_HELD_NUMBERS = 2**20


def folds_for(task: Task, least_folds: int = 4) -> Folds:
    """The folds of a fit that blends candidates.

    Small data is cross-validated over every row, in `least_folds` or more. Large data has a fold for each member.
    """
    if task.validation is not None:
        return Folds.unsplit(task.data, task.keys, task.validation)
    given_share, n_rows = task.config.validation_fraction, task.data.total_rows()
    shares_a_cascade = task.targets.classes is not None and not is_wide(n_rows, task.data.X.shape[1])
    n_folds = member_count(task.config.effort, n_rows, 1 if shares_a_cascade else task.n_outputs, task.backend)
    is_small = n_rows <= (_CROSS_VALIDATED_ROWS if task.config.effort >= 0.6 else _QUICKLY_CROSS_VALIDATED_ROWS)
    if given_share is None and is_small:
        return Folds.of(task.data, task.keys, max(n_folds, least_folds), 1.0)
    share = _share_of_a_fold(task, n_folds)
    if share * n_folds > 1:
        n_folds = int(1 / share)
    return Folds.of(task.data, task.keys, n_folds, share * n_folds)


def one_fold(task: Task, free: np.ndarray | None = None, most_share: float = 1.0) -> Folds:
    """The split of a fit of one cascade. `free` is a mask of the rows that may be held out."""
    if task.validation is not None:
        return Folds.unsplit(task.data, task.keys, task.validation)
    return Folds.of(task.data, task.keys, 1, min(_share_of_a_fold(task, 1), most_share), free)


def _share_of_a_fold(task: Task, n_folds: int) -> float:
    if task.config.validation_fraction is not None:
        return task.config.validation_fraction
    n_rows = task.data.total_rows()
    most_rows = 4000 if task.n_outputs <= 3 else 2000  # with more outputs, each row says more
    share = max(min(_USUAL_SHARE, most_rows / n_rows), _LEAST_ROWS / n_rows)
    classes = task.targets.classes
    if classes is not None:
        sizes = task.data.total(class_sizes(task.data.take(task.data.y), len(classes)))
        # It is the rows outside the commonest class that a score rests on.
        rare = max(1, sizes.sum() - sizes.max())
        affordable = _MOST_HELD_NUMBERS / (n_rows * n_folds * task.n_outputs)
        share = max(share, min(_LEAST_OF_A_CLASS / rare, affordable))
    return float(min(share, _MOST_SHARE))
