"""Mini-batch candidates: the mean of a cascade for each fold, trained side by side, and trees on what they leave."""

from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from ...data.splits import Folds
from ...data.targets import usual_scale
from . import defaults
from .candidate import Candidate
from .mini_batches import MiniBatches
from .one_cascade import give_up
from .pilots import explore
from .side_by_side import SideBySide
from .task import Task
from .trained import Start, Trained, best_so_far
from .trees import with_trees

# On fewer held-out rows, a member's best epoch is a fluke that would flatter it, so its last one is used.
_LEAST_ROWS_TO_PICK = 40
# One fold's pilots learn which inputs matter from rows that the others hold out. On few rows, or few for each column,
# that would flatter the others, so each runs its own.
_FEW_ROWS, _ROWS_PER_COLUMN = 600, 5


def mini_batch_candidates(task: Task, folds: Folds, name: str = "mini_batches") -> list[Candidate]:
    """The mean of a cascade for each fold. Projected inputs get a second such mean, on the leading axes alone.

    Ctrl-C raises a `FitInterrupted`, with the best cascade so far.
    """
    members = _trained_members(task.with_config(members=folds.n_folds), folds)
    views = {name: members[: folds.n_folds], f"{name}_on_leading_axes": members[folds.n_folds :]}
    return [_mean_of(of_view, task, folds, view) for view, of_view in views.items() if of_view]


def _mean_of(members: list[Trained], task: Task, folds: Folds, name: str) -> Candidate:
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
    mean = Candidate(tuple(terms), held_out, settings, history, name, cascade, optimism)
    try:
        return with_trees(mean, members, task, folds)
    except KeyboardInterrupt:
        give_up(task, folds.only(0), best_so_far([first]))


def _trained_members(task: Task, folds: Folds) -> list[Trained]:
    """Member i holds out fold i, counted round."""
    stages = [_stages_of(task, folds, number) for number in range(folds.n_folds)]
    first, pilots = explore(stages[0], folds.only(0))
    starts = first and _starts(stages, folds, first, has_pilots=bool(pilots))
    if not starts:
        give_up(task, folds.only(0), best_so_far(pilots))
    if starts[0].scaling.projects and defaults.tries_leading_axes(task.config):
        narrow = task.with_config(projection=defaults.LEADING_AXES)
        more = [_stages_of(narrow, folds, folds.n_folds + fold) for fold in range(folds.n_folds)]
        stages, starts = stages + more, starts + [one.first_guess() for one in more]
    finals = [partial(MiniBatches.final, start=start) for start in starts]
    members = SideBySide(list(zip(stages, finals, strict=True)))
    if members.interrupted:
        best = best_so_far([*pilots, *members.in_order()])
        numbers = (number for number, run in members.runs.items() if run.result.cascade is best.result.cascade)
        give_up(task, folds.only(next(numbers, 0) % folds.n_folds), best)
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


def _stages_of(task: Task, folds: Folds, number: int) -> MiniBatches:
    task, fold = task.with_config(seed=task.config.seed + number), number % folds.n_folds
    if number:
        task = task.with_own_checkpoint(f"member{number}")
    return MiniBatches(task, folds.training(fold), folds.validation(fold))
