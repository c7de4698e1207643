"""The tree learner: a few boosted trees for each fold, on what that fold's version of a base leaves."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...backends import Array
from ...data.dataset import Dataset
from ...data.targets import usual_scale
from ...features import fit_scaling
from ...features.scaling import Scaling
from ...terms.affine import Affine
from ...terms.soft_trees import SoftTrees
from ...terms.term import Term
from ...terms.terms import LinearTerm, TreesTerm
from ..candidate import Candidate
from ..jobs import run_jobs
from ..learner import ALWAYS, Brief, Learner, Outcome
from ..task import Task, launches_dominate
from .boosting import Rows, boost
from .cuts import Cuts

# A fold's usual number of trees. On a GPU, each is some 700 launches.
_TREES, _GPU_TREES = 14, 6
# A fold's trees learn from up to this many rows, and this many numbers.
_MOST_ROWS, _MOST_NUMBERS, _SCALING_ROWS = 60_000, 2**22, 4096
# Held-out rows stop the boosting. And trees roughen a model's slopes, so they must gain by more than chance.
_OPTIMISM = 3.0


@dataclass(frozen=True)
class Trees(Learner):
    """With no base, the trees start from zero."""

    def promise(self, brief: Brief) -> float:
        return ALWAYS

    def learn(self, brief: Brief) -> Outcome:
        base, folds = brief.base, brief.folds
        task = brief.task.with_loss(base.loss) if base and base.loss else brief.task
        scaling, cuts = _scaling_and_cuts(task)
        unit = 1.0 if task.targets.classes is None else usual_scale(task.targets.loss)
        records: list[dict[str, Any] | None] = []
        if len(cuts):
            jobs = []
            for fold in range(folds.n_folds):
                fixed = (
                    tuple(term.remixed(np.eye(task.n_outputs) / unit) for term in base.versions[fold]) if base else ()
                )
                sides = folds.training(fold), folds.validation(fold)
                jobs.append(partial(_boosted, task, fixed, sides, fold, scaling, cuts))
            records = folds.agreed(run_jobs(task, jobs))
        of_folds = [SoftTrees(**record, backend=task.backend) if record else None for record in records]
        if not any(of_folds):
            return Outcome([] if base else [_nothing(task, folds.n_held)])

        def changes(fold: int, rows: Array) -> Array:
            trees = of_folds[fold]
            if trees is None:
                return task.backend.asarray(np.zeros((rows.shape[0], task.n_outputs)), "float32")
            return TreesTerm(scaling, trees).outputs(rows, "float32")

        trees = SoftTrees.sum_of([of_fold for of_fold in of_folds if of_fold])
        term = TreesTerm(scaling, trees, np.eye(task.n_outputs) * unit / folds.n_folds)
        settings = {"tree_splits": len(trees.columns)}
        return Outcome(
            [Candidate("trees", (term,), unit * folds.predictions(changes), (), settings, optimism=_OPTIMISM)]
        )


def _nothing(task: Task, n_held: int) -> Candidate:
    """The model where no split pays."""
    width, s = task.columns.width, task.n_outputs
    zero = Affine(np.zeros((width, s)), np.zeros(s), task.backend)
    return Candidate(
        "trees", (LinearTerm(Scaling.linear(np.zeros(width), np.zeros(width)), zero),), np.zeros((n_held, s))
    )


def _scaling_and_cuts(task: Task) -> tuple[Scaling, Cuts]:
    backend = task.backend
    sample, _ = task.data.sample(_SCALING_ROWS, np.random.default_rng(task.config.seed))
    quantiles = fit_scaling.column_quantiles(backend, sample)
    scaling = fit_scaling.robust_columns(quantiles, fit_scaling.real_ranges(quantiles[0], quantiles[-1], sample))
    scaled_quantiles = backend.to_host(scaling.apply(quantiles, backend, "float64"))
    return task.data.agreed((scaling, Cuts.of(scaled_quantiles)))


def _boosted(
    task: Task, fixed: tuple[Term, ...], sides: tuple[Dataset, Any], fold: int, scaling: Scaling, cuts: Cuts
) -> dict[str, Any] | None:
    """The record of one fold's trees, if it has any. Several processes boost on the same gathered sample."""
    backend, xp = task.backend, task.backend.xp
    generator = np.random.default_rng([task.config.seed, fold])
    most_rows = min(_MOST_ROWS, _MOST_NUMBERS // max(scaling.n_inputs, 8 * task.n_outputs))

    def sample_of(data: Dataset, most: int) -> tuple[Array, ...]:
        chosen = task.targets.encoded(data.subset(data.sample_positions(most, generator)))
        X, y = chosen.gathered()
        targets = backend.asarray(chosen.encode(y), "float64")
        outputs = sum((backend.asarray(term.outputs_in_chunks(X), "float64") for term in fixed), xp.zeros_like(targets))
        weights = backend.asarray(chosen.joined(chosen.host_weights())[:, None], "float64")
        return fit_scaling.scaled(scaling, backend, X, "float32"), outputs, targets, weights

    training, held = sample_of(sides[0], most_rows), sample_of(sides[1], most_rows // 4)
    inputs, outputs, targets, weights = (xp.concat(pair, axis=0) for pair in zip(training, held, strict=True))
    rows = Rows(inputs, outputs, targets, weights, n_training=training[0].shape[0])
    at_usual_effort = _GPU_TREES if launches_dominate(backend) else _TREES
    usual_trees = max(2, round(at_usual_effort * min(task.config.effort, 2) ** 0.8))
    trees = boost(rows, cuts, task.targets.loss, usual_trees, backend)
    return SoftTrees.sum_of(trees).record() if trees else None
