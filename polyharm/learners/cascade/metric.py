"""The inputs of converging cascades: the columns that matter, each stretched by the slopes of the best model so far."""

from dataclasses import replace

import numpy as np

from ...backends import Array, Backend
from ...features.scaling import Scaling
from ...terms.merging import merged
from ..learner import Brief
from ..training_set import TrainingSet

# The root-mean-square norm of scaled rows.
_ROW_NORM = 0.45
# A column's factor is its slope's root mean square to this power. Columns under a share of the largest are dropped.
_METRIC_POWER, _LEAST_FACTOR = 0.6, 0.02
_METRIC_ROWS = 500


def slope_metric(brief: Brief, number: int) -> tuple[Scaling, np.ndarray]:
    """The scaling for one of the task's parts, and the column behind each of its outputs."""
    rows, columns, part = brief.training_sets.rows, brief.training_sets.columns, brief.task.parts[number]
    backend, xp = rows.backend, rows.backend.xp
    assert brief.leader is not None
    straightened = columns.scaling(columns.plain_geometry, np.eye(len(columns.live)))
    if brief.findings is not None:
        straightened = brief.findings.straightened[number]

    first = slice(0, min(_METRIC_ROWS, rows.n_learnable))
    X = rows.X[first, :]
    own_outputs = np.eye(brief.task.n_outputs)[:, part]
    terms = [term.remixed(own_outputs) for term in brief.leader.terms]
    slopes = sum(term.jacobian(X, "float64") for term in merged(terms) or terms[:1])  # merging drops the others' terms
    if rows.slopes is not None:
        slopes = xp.where(xp.isnan(rows.slopes[first, part, :]), slopes, rows.slopes[first, part, :])
    slopes = backend.take_columns(slopes, columns.live) / _stretches(straightened, X, columns.live, backend)
    factors = backend.to_host(xp.mean(slopes * slopes, axis=(0, 1))) ** (_METRIC_POWER / 2) + 1e-100

    kept = factors >= _LEAST_FACTOR * factors.max()
    features = straightened.apply(rows.X[: rows.n_learnable, :], backend, "float64")
    mean = straightened.mean.copy()
    mean[columns.live] += backend.to_host(xp.mean(features, axis=0))
    spread = float(np.sum((backend.to_host(xp.var(features, axis=0)) * factors**2)[kept])) ** 0.5
    mix = (straightened.mix * factors)[:, kept] * (_ROW_NORM / spread)
    return replace(straightened, mean=mean, mix=mix), columns.live[kept]


def slopes_by_inputs(rows: TrainingSet, scaling: Scaling, kept_columns: np.ndarray) -> Array | None:
    """The rows' known derivatives (k, m, inputs) by the scaling's outputs."""
    if rows.slopes is None:
        return None
    stretches = _stretches(scaling, rows.X[: rows.n_learnable, :], kept_columns, rows.backend)
    return rows.backend.take_columns(rows.slopes, kept_columns) / stretches


def _stretches(scaling: Scaling, X: Array, kept_columns: np.ndarray, backend: Backend) -> Array:
    """The derivative (r, 1, outputs) of each of a scaling's outputs by the one column that it depends on."""
    ones = backend.xp.ones((X.shape[0], 1, scaling.n_outputs), dtype=X.dtype, device=backend.device)
    return backend.take_columns(scaling.pull_back(X, ones, backend, "float64"), kept_columns)
