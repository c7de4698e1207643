"""The mini-batch candidate: the mean of a cascade for each fold, trained side by side."""

from functools import partial

import numpy as np

from ..data.splits import Folds
from ..data.targets import usual_scale
from .candidate import Candidate
from .mini_batches import MiniBatches
from .one_cascade import give_up
from .pilots import explore
from .side_by_side import SideBySide
from .task import Task
from .trained import Trained, best_so_far


def mini_batch_candidate(task: Task, folds: Folds) -> Candidate:
    """The mean of cascades that share one set of pilots. Ctrl-C raises a `FitInterrupted`, with the best one so far."""
    members = _trained_members(task.with_config(members=folds.n_folds), folds)
    first, terms = members[0], [member.term for member in members]
    scale = 1.0 if task.targets.classes is None else usual_scale(first.loss)
    held_out = scale * folds.predictions(lambda fold, rows: terms[fold].outputs(rows, terms[fold].dtype))
    if scale != 1 or len(terms) > 1:
        terms = [term.remixed(np.eye(task.n_outputs) * scale / len(terms)) for term in terms]
    settings = first.reported_settings() | {"members": len(members)}
    return Candidate(tuple(terms), held_out, settings, first.result.history, "mini_batches", first.result.cascade)


def _trained_members(task: Task, folds: Folds) -> list[Trained]:
    stages = [_stages_of(task, folds, fold) for fold in range(folds.n_folds)]
    start, pilots = explore(stages[0], folds.only(0))
    if start is None:
        give_up(task, folds.only(0), best_so_far(pilots))
    members = SideBySide([(own, partial(MiniBatches.final, start=start)) for own in stages])
    if members.interrupted:
        best = best_so_far([*pilots, *members.in_order()])
        fold = next((fold for fold, run in members.runs.items() if run.result.cascade is best.result.cascade), 0)
        give_up(task, folds.only(fold), best)
    return members.in_order()


def _stages_of(task: Task, folds: Folds, fold: int) -> MiniBatches:
    task = task.with_config(seed=task.config.seed + fold)
    if fold:
        task = task.with_own_checkpoint(f"member{fold}")
    return MiniBatches(task, folds.training(fold), folds.validation(fold))
