"""Gives a task its final targets, and then the features that are made from them, before any learner sees it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..backends import Array
from ..data import level_effects
from ..data.dataset import Dataset
from ..data.gradients import read_gradients
from ..learners.task import Task
from ..selection.components import LEAST_OUTPUTS, with_components
from ..selection.unknown_targets import with_unknowns_filled
from ..selection.warps import with_warps
from .fit import Fit


def frozen(task: Task, earlier: Fit | None, read_validation: Callable[[Task], Dataset | None], gradients: Any) -> Task:
    """The task as it is fitted. `read_validation` gives the user's validation rows in a task's columns."""
    blends = not earlier and not task.config.wants_plain_cascade
    if gradients is not None and not blends:
        raise ValueError(
            "gradients are for the default fit, and this one trains one cascade on mini-batches. Leave the "
            "cascade's parameters alone, give a warm start its earlier rows too, or use polyharm.train."
        )
    if blends:
        task = _with_simplest_targets(replace(task, validation=read_validation(task)), gradients)
    else:
        task = filled(task, earlier)
    if not earlier or _has_no_fixed_terms(earlier):
        columns = task.columns if earlier else level_effects.with_lookups(task.columns, task.n_outputs)
        columns, data = level_effects.out_of_fold(columns, task.data, task.keys.group)
        task = replace(task, columns=columns, data=data)
    return replace(task, validation=read_validation(task))


def _with_simplest_targets(task: Task, gradients: Any) -> Task:
    """Warped, and reduced to components. But outputs that are mixtures of a few lose that if each has its own warp."""
    warped = with_warps(task)
    reduced = _reduced(warped, gradients)
    if warped is not task and reduced.targets.output_map.basis is None and task.n_outputs >= LEAST_OUTPUTS:
        unwarped = _reduced(task, gradients)
        if unwarped.targets.output_map.basis is not None:
            return unwarped
    return reduced


def _reduced(task: Task, gradients: Any) -> Task:
    task = with_unknowns_filled(task)
    if gradients is not None:
        task = replace(task, gradients=read_gradients(gradients, task.data, task.columns, task.targets.output_map))
    return with_components(task)


def filled(task: Task, earlier: Fit | None) -> Task:
    """The task without unknown targets. An earlier model's own predictions teach it nothing, so they fill them."""
    if earlier is None:
        return with_unknowns_filled(task)
    evaluator = earlier.predictor.evaluator

    def predict(matrix: Array) -> Array:
        return evaluator.outputs(task.backend.asarray(matrix, "float64"))

    return with_unknowns_filled(task, predict)


def _has_no_fixed_terms(fit: Fit) -> bool:
    """Terms that stay fixed need the features that they were fitted to."""
    return fit.progress is not None and fit.progress.trains_last_term and len(fit.predictor.terms) == 1
