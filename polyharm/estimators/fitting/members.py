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
from .trained import Start, Trained, best_so_far

# On fewer held-out rows, a member's best epoch is a fluke that would flatter it, so its last one is used.
_LEAST_ROWS_TO_PICK = 40
# One fold's pilots learn which inputs matter from rows that the others hold out. On few rows, or few for each column,
# that would flatter the others, so each runs its own.
_FEW_ROWS, _ROWS_PER_COLUMN = 600, 5


def mini_batch_candidate(task: Task, folds: Folds) -> Candidate:
    """The mean of a cascade for each fold. Ctrl-C raises a `FitInterrupted`, with the best one so far."""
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
    first, pilots = explore(stages[0], folds.only(0))
    starts = first and _starts(stages, folds, first, has_pilots=bool(pilots))
    if not starts:
        give_up(task, folds.only(0), best_so_far(pilots))
    finals = [partial(MiniBatches.final, start=start) for start in starts]
    members = SideBySide(list(zip(stages, finals, strict=True)))
    if members.interrupted:
        best = best_so_far([*pilots, *members.in_order()])
        fold = next((fold for fold, run in members.runs.items() if run.result.cascade is best.result.cascade), 0)
        give_up(task, folds.only(fold), best)
    return members.in_order()


def _starts(stages: list[MiniBatches], folds: Folds, first: Start, *, has_pilots: bool) -> list[Start] | None:
    """A start for each member, given the first one's. None after Ctrl-C."""
    n_rows, n_columns = folds.data.total_rows(), folds.data.X.shape[1]
    shares_pilots = has_pilots and n_rows > max(_FEW_ROWS, _ROWS_PER_COLUMN * n_columns)
    starts = [first]
    for fold in range(1, len(stages)):
        start: Start | None = first
        if not shares_pilots:
            own = stages[fold].with_loss(first.loss)
            start, _ = explore(replace(own, task=own.task.with_config(loss=first.loss)), folds.only(fold))
        if start is None:
            return None
        starts.append(start)
    if len(starts) == 1 or not has_pilots:
        return starts
    return [start._replace(norm=norm) for start, norm in zip(starts, cycle(defaults.MEMBER_ROW_NORMS))]


def _stages_of(task: Task, folds: Folds, fold: int) -> MiniBatches:
    task = task.with_config(seed=task.config.seed + fold)
    if fold:
        task = task.with_own_checkpoint(f"member{fold}")
    return MiniBatches(task, folds.training(fold), folds.validation(fold))
