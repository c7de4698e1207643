"""The mean of several converged cascades, in the metric of the targets' slopes."""

from dataclasses import replace

import numpy as np

from ...backends import Array
from ...features.scaling import Scaling
from ...terms.term import Term
from ..candidate import Candidate
from ..task import Task
from ...estimators.fitting.surrogate.members import Members
from .plans import plan_for
from ..spline.kriging import Base, Study

#: The root-mean-square norm of scaled rows.
ROW_NORM = 0.45
# A column's factor is its slope's root mean square to this power. Columns under a share of the largest are dropped.
_METRIC_POWER, _LEAST_FACTOR = 0.6, 0.02
_METRIC_ROWS = 500
# The cascades fit at most so many leading components, and leave the rest to the spline.
MOST_SHARED_OUTPUTS = 14


def converged_candidates(study: Study, finisher: Study, task: Task, rival_error: float) -> tuple[Candidate, Candidate]:
    """The cascades alone, and with the `finisher`'s spline of what they leave. They give up far above `rival_error`."""
    runs, backend, config = study.runs, study.runs.backend, task.config
    n_fitted = min(runs.n_outputs, MOST_SHARED_OUTPUTS)
    leading = runs.Y[:, :n_fitted]
    size = float(backend.xp.mean(leading * leading)) ** 0.5 or 1.0
    scaling, kept_columns = _scaling(study)
    slopes = _slopes_by_inputs(study, scaling, kept_columns)
    slopes_per_row = 0.0
    if slopes is not None:
        slopes = slopes[:, :n_fitted, :] / size
        slopes_per_row = int(backend.xp.count_nonzero(~backend.xp.isnan(slopes))) / (slopes.shape[0] * n_fitted)

    plan = plan_for(len(runs.training(0)), len(kept_columns), n_fitted, slopes_per_row, runs.n_folds, config.effort)
    inputs, rival_loss = scaling.apply(runs.X, backend, "float64"), (rival_error * study.spread / size) ** 2
    members = Members(replace(runs, Y=leading / size), scaling, inputs, slopes, plan, task, rival_loss)
    results = members.train(plan.members)

    def mean_of(chosen: slice) -> list[Term]:
        return [term.remixed(size * np.eye(n_fitted, runs.n_outputs)) for term in members.mean(results[chosen])]

    base = Base(mean_of(slice(None)), lambda fold: mean_of(slice(fold, None, runs.n_folds)))
    settings = {"hidden_widths": plan.hidden_widths, "members": len(results)}
    alone, with_spline = study.alone(base, "converged"), finisher.with_spline(base, "converged_and_spline")
    return (
        replace(alone, settings=settings, history=results[0].history),
        replace(with_spline, settings=with_spline.settings | settings, history=results[0].history),
    )


def _scaling(study: Study) -> tuple[Scaling, np.ndarray]:
    """The cascades' scaling, and the column behind each of its outputs."""
    runs, backend, xp = study.runs, study.runs.backend, study.runs.backend.xp
    columns, geometry = study.columns, study.setting.geometry
    bent = columns.scaling(geometry, np.eye(len(columns.live)))
    first = slice(0, min(_METRIC_ROWS, runs.n_learnable))
    rows = runs.X[first, :]
    slopes = sum(term.jacobian(rows, "float64") for term in study.spline.terms)
    if runs.slopes is not None:
        slopes = xp.where(xp.isnan(runs.slopes[first, ...]), slopes, runs.slopes[first, ...])
    slopes = backend.take_columns(slopes, columns.live) / _stretches(bent, rows, columns.live, study)
    factors = backend.to_host(xp.mean(slopes * slopes, axis=(0, 1))) ** (_METRIC_POWER / 2) + 1e-100

    kept = factors >= _LEAST_FACTOR * factors.max()
    scaling = columns.scaling(geometry, np.diag(factors)[:, kept])
    features = bent.apply(runs.X[: runs.n_learnable, :], backend, "float64")
    mean = scaling.mean.copy()
    mean[columns.live] += backend.to_host(xp.mean(features, axis=0))
    spread = float(np.sum((backend.to_host(xp.var(features, axis=0)) * factors**2)[kept])) ** 0.5
    return replace(scaling, mean=mean).mixed(ROW_NORM / spread), columns.live[kept]


def _stretches(scaling: Scaling, rows: Array, kept_columns: np.ndarray, study: Study) -> Array:
    """The derivative (r, 1, outputs) of each of a scaling's outputs by the one column that it depends on."""
    backend = study.runs.backend
    ones = backend.xp.ones((rows.shape[0], 1, scaling.n_outputs), dtype=rows.dtype, device=backend.device)
    return backend.take_columns(scaling.pull_back(rows, ones, backend, "float64"), kept_columns)


def _slopes_by_inputs(study: Study, scaling: Scaling, kept_columns: np.ndarray) -> Array | None:
    runs = study.runs
    if runs.slopes is None:
        return None
    stretches = _stretches(scaling, runs.X[: runs.n_learnable, :], kept_columns, study)
    return runs.backend.take_columns(runs.slopes, kept_columns) / stretches
