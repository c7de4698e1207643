"""Adds each member's trees to the members' mean, as far as the held-out rows bear them out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends import Array
from ...data.dataset import Dataset
from ...data.splits import Folds
from ...data.targets import usual_scale
from ...features import fit_scaling
from ...features.scaling import Scaling
from ...terms.soft_trees import SoftTrees
from ...terms.terms import TreesTerm
from ..candidate import Candidate
from ..cascade.defaults import launches_dominate
from ..task import Task
from ..cascade.trained import Trained
from .boosting import Rows, boost
from .cuts import Cuts

# A member's usual number of trees. On a GPU, each is some 700 launches.
_TREES, _GPU_TREES = 14, 6
# A member's trees learn from up to this many rows, and this many numbers.
_MOST_ROWS, _MOST_NUMBERS, _SCALING_ROWS = 60_000, 2**22, 4096
_LEAST_HELD_ROWS, _MOST_COLUMNS, _MOST_OUTPUTS = 200, 512, 32
# The trees must lower the held-out loss by a share, and agree with the held-out errors by so many standard errors.
# They roughen a model's slopes, so more is asked of them on plain numbers, which may be a simulator's.
_EVIDENCE_ON_NUMBERS, _EVIDENCE_ON_TABLES = (0.005, 2.5), (0.002, 1.5)
# A mean of several members' trees is less noisy than the one that was judged, so it gets this much more.
_SHARE_OF_A_MEAN = 1.5
_SHARES = np.linspace(0, 1, 11)


def with_trees(mean: Candidate, members: Sequence[Trained], task: Task, folds: Folds) -> Candidate:
    """The `mean` of the members, one for each fold, with a term of trees if that pays."""
    if not _may_have_trees(members[0], task, folds):
        return mean
    task = task.with_loss(members[0].loss)
    scaling, cuts = _scaling_and_cuts(task)
    if not len(cuts):
        return mean
    of_members = _boosted(members, task, folds, scaling, cuts)
    if not any(of_members):
        return mean

    def correction(fold: int, rows: Array) -> Array:
        trees = of_members[fold]
        if trees is None:
            return task.backend.asarray(np.zeros((rows.shape[0], task.n_outputs)), "float32")
        return TreesTerm(scaling, trees).outputs(rows, "float32")

    scale = 1.0 if task.targets.classes is None else usual_scale(task.targets.loss)
    changes = folds.predictions(correction)
    share = folds.agreed(_share_that_pays(task, folds, mean.held_out / scale, changes))
    if not share:
        return mean
    trees = SoftTrees.sum_of([of_member for of_member in of_members if of_member])
    share_of_each = share if len(members) == 1 else min(1, share * _SHARE_OF_A_MEAN) / len(members)
    term = TreesTerm(scaling, trees, np.eye(task.n_outputs) * scale * share_of_each)
    settings = mean.settings | {"tree_splits": len(trees.columns)}
    return replace(mean, terms=(*mean.terms, term), held_out=mean.held_out + scale * share * changes, settings=settings)


def _may_have_trees(member: Trained, task: Task, folds: Folds) -> bool:
    """Projected columns and the components of a curve have no thresholds of their own."""
    if member.scaling.projects or task.targets.output_map.basis is not None:
        return False
    is_narrow = member.scaling.n_inputs <= _MOST_COLUMNS and task.n_outputs <= _MOST_OUTPUTS
    return is_narrow and folds.n_held >= _LEAST_HELD_ROWS


def _scaling_and_cuts(task: Task) -> tuple[Scaling, Cuts]:
    backend = task.backend
    sample, _ = task.data.sample(_SCALING_ROWS, np.random.default_rng(task.config.seed))
    quantiles = fit_scaling.column_quantiles(backend, sample)
    scaling = fit_scaling.robust_columns(quantiles, fit_scaling.real_ranges(quantiles[0], quantiles[-1], sample))
    scaled_quantiles = backend.to_host(scaling.apply(quantiles, backend, "float64"))
    return task.data.agreed((scaling, Cuts.of(scaled_quantiles)))


def _boosted(
    members: Sequence[Trained], task: Task, folds: Folds, scaling: Scaling, cuts: Cuts
) -> list[SoftTrees | None]:
    """Each member's trees, if it has any. Several processes boost on the same gathered sample."""
    at_usual_effort = _GPU_TREES if launches_dominate(task.backend) else _TREES
    usual_trees = max(2, round(at_usual_effort * min(task.config.effort, 2) ** 0.8))

    def record_of(fold: int) -> dict[str, Any] | None:
        rows = _rows_of(members[fold], task, folds, fold, scaling)
        trees = boost(rows, cuts, task.targets.loss, usual_trees, task.backend)
        return SoftTrees.sum_of(trees).record() if trees else None

    # Processes must gather their samples in one order.
    cost = math.inf if task.data.processes.size == 1 else 0.0
    records = folds.agreed(task.backend.map(record_of, range(len(members)), cost=cost))
    return [SoftTrees(**record, backend=task.backend) if record else None for record in records]


def _rows_of(member: Trained, task: Task, folds: Folds, fold: int, scaling: Scaling) -> Rows:
    backend, xp, term = task.backend, task.backend.xp, member.term
    generator = np.random.default_rng([task.config.seed, fold])
    most_rows = min(_MOST_ROWS, _MOST_NUMBERS // max(scaling.n_inputs, 8 * task.n_outputs))

    def sample_of(data: Dataset | None, most: int) -> tuple[Array, ...]:
        assert data is not None
        chosen = task.targets.encoded(data.subset(data.sample_positions(most, generator)))
        X, y = chosen.gathered()
        outputs = term.outputs_in_chunks(X)
        numbers = outputs, chosen.encode(y), chosen.joined(chosen.host_weights())[:, None]
        return fit_scaling.scaled(scaling, backend, X, "float32"), *(backend.asarray(x, "float64") for x in numbers)

    training, held = sample_of(folds.training(fold), most_rows), sample_of(folds.validation(fold), most_rows // 4)
    inputs, outputs, targets, weights = (xp.concat(pair, axis=0) for pair in zip(training, held, strict=True))
    return Rows(inputs, outputs, targets, weights, n_training=training[0].shape[0])


def _share_that_pays(task: Task, folds: Folds, outputs: np.ndarray, changes: np.ndarray) -> float:
    """The best multiple of some `changes` to the held-out `outputs`, or 0 if its gain is small or could be chance."""
    loss = task.targets.loss
    targets = replace(folds, data=task.data, given=task.validation).targets  # as the members' loss takes them
    by_row = [loss.evaluate(np, outputs + share * changes, targets).value.sum(axis=1) for share in _SHARES]
    losses = np.array(by_row) @ folds.weights
    agreements = -np.sum(loss.evaluate(np, outputs, targets).gradient * changes, axis=1) * folds.weights
    by_group = np.bincount(folds.held_groups, agreements)
    least_gain, least_significance = _EVIDENCE_ON_NUMBERS if task.columns.is_plain else _EVIDENCE_ON_TABLES
    is_significant = by_group.sum() > least_significance * np.linalg.norm(by_group)
    if not is_significant or losses[0] - min(losses) < least_gain * abs(losses[0]):
        return 0.0
    return float(_SHARES[np.argmin(losses)])
