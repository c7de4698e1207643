"""A model that is one cascade on mini-batches."""

from dataclasses import replace

import numpy as np

from ..data.splits import Folds
from ..errors import TrainingInterrupted
from ..learners.candidate import Candidate
from ..learners.cascade.member import Member
from ..learners.cascade.pilots import explore
from ..learners.cascade.trained import Trained, until_ctrl_c
from ..learners.task import Task
from ..selection.folds import one_fold
from ..terms.term import Term, summed
from .calibrate import concluded
from .fit import Fit, FitInterrupted, Progress


def fit_one_cascade(task: Task) -> Fit:
    """A new model of one cascade."""
    folds = one_fold(task)
    member = Member(task, folds.training(0), folds.validation(0))
    trained = until_ctrl_c(lambda: member.final(explore(member, folds)))
    require_solitude(task, trained)
    if trained.interrupted:
        raise FitInterrupted(trained.result, fit_of(task, folds, trained))
    return fit_of(task, folds, trained)


def fit_of(
    task: Task, folds: Folds, trained: Trained, fixed: tuple[Term, ...] = (), before: Progress | None = None
) -> Fit:
    """The calibrated fit of a cascade that was trained on the only one of the `folds`.

    Args:
        fixed: The terms that the cascade adds to.
        before: Where the model that it went on from had stopped.
    """
    terms, result = (*fixed, trained.term), trained.result
    held_out = np.zeros((0, task.n_outputs))
    if folds.n_held:
        held_out = folds.predictions(lambda _, rows: summed(terms, rows, trained.term.dtype))
    model = Candidate("cascade", terms, held_out, settings=trained.reported_settings(), history=result.history)
    before = before or Progress.at_start(task.config.seed, task.keys.labelled)
    seen = before.seen and before.seen.including(task.data, task.keys, folds.fold_of_row != 0)
    progress = replace(before.after(result.state.step, seen, task.config.shape_of_cascade()), fits=before.fits + 1)
    return replace(concluded(task.with_loss(trained.loss), folds, model), progress=progress)


def require_solitude(task: Task, trained: Trained) -> None:
    """Pass Ctrl-C on at once if there are other processes, since calibrating would wait for them."""
    if trained.interrupted and task.data.processes.size > 1:
        raise TrainingInterrupted(trained.result)
