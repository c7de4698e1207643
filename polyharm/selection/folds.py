"""Which rows a fit holds out, and in how many folds."""

import numpy as np

from ..data.clusters import Clusters
from ..data.labels import class_sizes
from ..data.splits import Folds
from ..learners.cascade.defaults import is_wide, member_count
from ..learners.task import Task

# A fold holds out this share of the rows, or as many as make so many rows, but never over a quarter.
_USUAL_SHARE, _WANTED_ROWS, _MOST_SHARE = 0.1, 150, 0.25
# The one fold of a single cascade wants fewer, since no other model learns from them.
_WANTED_ROWS_ALONE = 10
# A fold also wants this many rows outside the commonest class.
_LEAST_OF_A_CLASS = 25
# The most numbers in the held-out targets, which lie on the host, that a rare class may ask for.
_MOST_HELD_NUMBERS = 2**20
# Even a quick fit holds out this many rows in all, in up to so many folds.
_LEAST_HELD_ROWS, _USUAL_FOLDS = 500, 4


def folds_for(task: Task) -> Folds:
    """The folds of a fit that blends candidates: one for each member that it can afford."""
    if task.validation is not None:
        return Folds.unsplit(task.data, task.keys, task.validation)
    n_rows = task.data.total_rows()
    shares_a_cascade = task.targets.classes is not None and not is_wide(n_rows, task.data.X.shape[1])
    n_folds = member_count(task.config.effort, n_rows, 1 if shares_a_cascade else task.n_outputs, task.backend)
    if n_rows <= _LEAST_HELD_ROWS:
        n_folds = max(n_folds, _USUAL_FOLDS)
    share = _share_of_a_fold(task, n_folds, _WANTED_ROWS * max(1, _USUAL_FOLDS / n_folds))
    if task.config.validation_fraction is None:
        share = min(share, 1 / n_folds)
    n_folds = min(n_folds, int(1 / share + 1e-9)) if share else 1
    has_classes = task.targets.classes is not None
    clusters = None if task.keys.labelled else Clusters.of(task.data, task.columns, task.keys, only_copies=has_classes)
    if clusters is None:
        return Folds.of(task.data, task.keys, n_folds, share * n_folds)
    if has_classes:  # a classifier's new rows are like its old ones, so only copies stay together
        group = np.where(clusters.is_copy, clusters.keys.group, task.keys.group)
        return Folds.of(task.data, task.keys._replace(group=group), n_folds, share * n_folds)
    return Folds.of(task.data, clusters.keys, n_folds, share * n_folds, clusters=clusters)


def one_fold(task: Task, free: np.ndarray | None = None, most_share: float = 1.0) -> Folds:
    """The split of a fit of one cascade. `free` is a mask of the rows that may be held out."""
    if task.validation is not None:
        return Folds.unsplit(task.data, task.keys, task.validation)
    return Folds.of(task.data, task.keys, 1, min(_share_of_a_fold(task, 1, _WANTED_ROWS_ALONE), most_share), free)


def _share_of_a_fold(task: Task, n_folds: int, wanted_rows: float) -> float:
    if task.config.validation_fraction is not None:
        return task.config.validation_fraction
    n_rows = task.data.total_rows()
    most_rows = 4000 if task.n_outputs <= 3 else 2000  # with more outputs, each row says more
    share = max(min(_USUAL_SHARE, most_rows / n_rows), wanted_rows / n_rows)
    classes = task.targets.classes
    if classes is not None:
        sizes = task.data.total(class_sizes(task.data.take(task.data.y), len(classes)))
        # It is the rows outside the commonest class that a score rests on.
        rare = max(1, sizes.sum() - sizes.max())
        affordable = _MOST_HELD_NUMBERS / (n_rows * n_folds * task.n_outputs)
        share = max(share, min(_LEAST_OF_A_CLASS / rare, affordable))
    return float(min(share, _MOST_SHARE))
