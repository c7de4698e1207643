"""A warm start, which validates only on rows that the model is known not to have trained on."""

from dataclasses import replace

import numpy as np

from ...learners.cascade.member import Member
from ...learners.cascade.offset_loss import shrunk
from ...learners.cascade.trained import until_ctrl_c
from ...learners.task import Task
from ...selection.folds import one_fold
from ..fit import Fit, FitInterrupted
from ..one_cascade import fit_of, require_solitude
from .resume import continued_history, fixed_terms, prepared, train_on

# With nothing to steer by, a longer run would overfit, and outdate the calibration that it keeps.
_BLIND_EPOCHS = 2
# Fewer held-out rows than this say less than the calibration that the model has.
_LEAST_ROWS_TO_CALIBRATE = 10


def has_earlier_rows(task: Task, earlier: Fit) -> bool:
    """Whether the task has every row that the model is known to have been trained on."""
    seen = earlier.progress and earlier.progress.seen
    if not seen or seen.labelled != task.keys.labelled:
        return False
    return bool(task.data.total(np.isin(seen.keys, task.keys.own)).all())


def fit_further(task: Task, earlier: Fit) -> Fit:
    """The earlier model, trained further."""
    earlier, progress = prepared(earlier, task)
    task, fixed = task.with_own_checkpoint(str(progress.fits + 1)), fixed_terms(earlier)
    unseen = progress.seen.unseen(task.data, task.keys) if progress.seen else np.zeros(len(task.data), dtype=bool)
    # Fixed terms have learned from every earlier row, so the unseen rows are the new ones, and most must be learned.
    most_share = task.data.total(unseen.sum()) / task.data.total_rows() / 3 if fixed else 1.0
    folds = one_fold(task, unseen, most_share)
    wants_validation = task.config.validation_fraction != 0
    if wants_validation and not folds.n_held and task.config.max_epochs is None:
        task = task.with_config(max_epochs=_BLIND_EPOCHS)

    trained = until_ctrl_c(train_on, Member(task, folds.training(0), folds.validation(0), fixed), earlier)
    require_solitude(task, trained)
    if fixed and folds.n_held:
        trained = shrunk(trained, fixed, folds)
    fit = fit_of(task, folds, trained, fixed, progress)
    predictor = fit.predictor
    if wants_validation and folds.n_held < _LEAST_ROWS_TO_CALIBRATE:
        predictor = replace(earlier.predictor, columns=task.columns, terms=predictor.terms)
    fit = replace(fit, predictor=predictor, history=continued_history(earlier, fit.history))
    if trained.interrupted:
        raise FitInterrupted(trained.result, fit)
    return fit
