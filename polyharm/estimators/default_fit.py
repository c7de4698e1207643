"""The fit when no parameter describes a cascade."""

from dataclasses import replace

from ..learners.task import Task, launches_dominate
from ..selection.folds import folds_for
from ..selection.lineup import lineup, obstacle_to_whole_batches
from ..selection.selector import select
from ..training.losses import CrossEntropy
from .calibrate import concluded
from .fit import Fit, FitInterrupted
from .one_cascade import fit_one_cascade

# On a GPU, a fit that is no larger than this would be all launches. It runs on the host, and its model moves.
_MOST_HOST_ROWS, _MOST_HOST_NUMBERS = 3000, 2**19


def fit_by_selection(task: Task) -> Fit:
    """The calibrated blend of the candidates that pay on held-out rows."""
    n_rows, n_columns = task.data.total_rows(), task.data.X.shape[1]
    is_small = n_rows <= _MOST_HOST_ROWS and n_rows * n_columns <= _MOST_HOST_NUMBERS
    if not is_small or not launches_dominate(task.backend):
        return _selected(task)
    on_host = task.on_host()
    try:
        with on_host.backend.scope(own_threads=True):
            fit = _selected(on_host)
    except FitInterrupted as interruption:
        raise FitInterrupted(interruption.result, interruption.fit.to(task.backend)) from None
    return fit.to(task.backend)


def _selected(task: Task) -> Fit:
    folds, obstacle = folds_for(task), obstacle_to_whole_batches(task)
    if not folds.n_held:
        obstacle = "without rows to validate on: give more different rows"
    if obstacle and task.gradients is not None:
        raise ValueError(f"gradients can't be used {obstacle}.")
    if not folds.n_held:
        fit = fit_one_cascade(task)
        assert fit.progress is not None
        # Later calls have the targets themselves, so they can't train a cascade of their components.
        return replace(fit, progress=replace(fit.progress, trains_last_term=task.targets.output_map.basis is None))

    model, folds, interruption = select(lineup(task), task, folds)
    if task.targets.classes is not None:
        task = task.with_loss(CrossEntropy())  # candidates give logits
    fit = concluded(task, folds, model)
    if interruption is not None:
        raise FitInterrupted(getattr(interruption, "result", None), fit)
    return fit
