"""The mini-batch candidate: the mean of a cascade for each fold, trained side by side."""

from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from ..data.splits import Folds
from ..data.targets import usual_scale
from . import defaults
from .candidate import Candidate
from .mini_batches import MiniBatches
from .one_cascade import give_up
from .pilots import explore
from .side_by_side import SideBySide
from .task import Task
from .trained import Trained, best_so_far

# On fewer held-out rows, a member's best epoch is a fluke that would flatter it, so its last one is used.
_LEAST_ROWS_TO_PICK = 40


def mini_batch_candidate(task: Task, folds: Folds) -> Candidate:
    """The mean of cascades that share one set of pilots. Ctrl-C raises a `FitInterrupted`, with the best one so far."""
    members = _trained_members(task.with_config(members=folds.n_folds), folds)
    if folds.n_held < _LEAST_ROWS_TO_PICK * folds.n_folds:
        members = [replace(member, result=replace(member.result, best=None)) for member in members]
    first, terms = members[0], [member.term for member in members]
    scale = 1.0 if task.targets.classes is None else usual_scale(first.loss)
    held_out = scale * folds.predictions(lambda fold, rows: terms[fold].outputs(rows, terms[fold].dtype))
    if scale != 1 or len(terms) > 1:
        terms = [term.remixed(np.eye(task.n_outputs) * scale / len(terms)) for term in terms]
    settings = first.reported_settings() | {"members": len(members)}
    history, cascade = first.result.history, first.result.cascade
    optimism = len(members) + 1.0  # each member's best epoch, and the pilots' choices
    return Candidate(tuple(terms), held_out, settings, history, "mini_batches", cascade, optimism)


def _trained_members(task: Task, folds: Folds) -> list[Trained]:
    stages = [_stages_of(task, folds, fold) for fold in range(folds.n_folds)]
    start, pilots = explore(stages[0], folds.only(0))
    if start is None:
        give_up(task, folds.only(0), best_so_far(pilots))
    norms = defaults.MEMBER_ROW_NORMS if pilots and len(stages) > 1 else [start.norm]
    finals = [partial(MiniBatches.final, start=start._replace(norm=norm)) for norm in norms]
    members = SideBySide(list(zip(stages, cycle(finals))))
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
