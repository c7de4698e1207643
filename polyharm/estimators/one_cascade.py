"""A model that is one cascade on mini-batches, and how Ctrl-C ends a fit."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from ..data.splits import Folds
from ..errors import TrainingInterrupted
from ..terms.term import Term, summed
from .fit import Fit, Progress
from ..learners.candidate import Candidate
from .calibrate import concluded
from ..learners.cascade.member import MiniBatches
from ..learners.cascade.pilots import explore
from ..learners.task import FitInterrupted, Task
from ..learners.cascade.trained import Trained, best_so_far
from ..selection.folds import one_fold


def fit_one_cascade(task: Task) -> Fit:
    """A new model of one cascade."""
    folds = one_fold(task)
    stages = MiniBatches(task, folds.training(0), folds.validation(0))
    start, pilots = explore(stages, folds)
    if start is None:
        give_up(task, folds, best_so_far(pilots))
    trained = stages.final(start)
    if trained.interrupted:
        give_up(task, folds, best_so_far([*pilots, trained]))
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
    member = None if fixed else result.cascade
    model = Candidate(terms, held_out, trained.reported_settings(), result.history, member=member)
    before = before or Progress.at_start(task.config.seed, task.keys.labelled)
    seen = before.seen and before.seen.including(task.data, task.keys, folds.fold_of_row != 0)
    progress = replace(before.after(result.state.step, seen, task.config.shape_of_cascade()), fits=before.fits + 1)
    return replace(concluded(task.with_loss(trained.loss), folds, model), progress=progress)


def give_up(task: Task, folds: Folds, best: Trained) -> NoReturn:
    """Pass Ctrl-C on, with the best cascade so far as the fit."""
    require_company(task, best)
    raise FitInterrupted(best.result, fit_of(task, folds, best))


def require_company(task: Task, trained: Trained) -> None:
    """Pass Ctrl-C on at once if there are other processes, since calibrating would wait for them."""
    if trained.interrupted and task.data.processes.size > 1:
        raise TrainingInterrupted(trained.result)
