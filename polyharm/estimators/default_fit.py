"""The fit when no parameter describes a cascade."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..learners.task import Task
from ..selection.folds import folds_for
from ..selection.lineup import lineup, obstacle_to_whole_batches
from ..selection.selector import select
from ..training.losses import CrossEntropy
from .calibrate import concluded
from .fit import Fit, FitInterrupted
from .one_cascade import fit_one_cascade


def fit_by_selection(task: Task, hints: Sequence[dict[str, Any]] = ()) -> Fit:
    """The calibrated blend of the candidates that pay on held-out rows."""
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

    model, folds, interruption = select(lineup(task), task, folds, hints)
    if task.targets.classes is not None:
        task = task.with_loss(CrossEntropy())  # candidates give logits
    fit = concluded(task, folds, model)
    if model.findings is not None and fit.progress is not None:
        fit = replace(fit, progress=replace(fit.progress, hints=model.findings.hints))
    if interruption is not None:
        raise FitInterrupted(getattr(interruption, "result", None), fit)
    return fit
