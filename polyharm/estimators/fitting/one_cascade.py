"""A model that is one cascade on mini-batches, and how Ctrl-C ends a fit."""

from typing import NoReturn

import numpy as np

from ...errors import TrainingInterrupted
from ..data.splits import Folds
from ..predictor.fit import Fit
from .candidate import Candidate, Member
from .conclusion import concluded
from .mini_batches import MiniBatches, Trained
from .task import FitInterrupted, Task
from .validation import one_fold


def fit_one_cascade(task: Task) -> Fit:
    """A new model of one cascade."""
    folds = one_fold(task)
    trained = MiniBatches(task, folds.training(0), folds.validation(0)).from_nothing()
    if trained.interrupted:
        give_up(task, folds, trained)
    return fit_of(task, folds, trained)


def fit_of(task: Task, folds: Folds, trained: Trained) -> Fit:
    """The calibrated fit of a cascade that was trained on the only one of the `folds`."""
    return concluded(task.with_loss(trained.optimizer.loss), folds, candidate_of(folds, trained))


def candidate_of(folds: Folds, trained: Trained) -> Candidate:
    """A cascade that was trained on the only one of the `folds`."""
    term, result = trained.term, trained.result
    held_out = np.zeros((0, term.n_outputs))
    if folds.n_held:
        held_out = folds.predictions(lambda _, rows: term.outputs(rows, term.dtype))
    member = Member(term.function, 0, result.state.step)
    return Candidate((term,), held_out, trained.reported_settings(), result.history, "cascade", member)


def give_up(task: Task, folds: Folds, best: Trained) -> NoReturn:
    """Pass Ctrl-C on, with the best cascade so far as the fit."""
    require_company(task, best)
    raise FitInterrupted(best.result, fit_of(task, folds, best))


def require_company(task: Task, trained: Trained) -> None:
    """Pass Ctrl-C on at once if there are other processes, since calibrating would wait for them."""
    if trained.interrupted and task.data.processes.size > 1:
        raise TrainingInterrupted(trained.result)
