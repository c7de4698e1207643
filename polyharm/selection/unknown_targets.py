"""Fills the unknown values of rows that have other, known ones, so that every learner has a whole matrix of targets.

A Gaussian process is not changed by being given its own mean, so its fill misleads the least. The rows stay marked:
no spline has them as points, and no candidate is judged on them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..backends import Array
from ..backends.placement import first_nonfinite, on_host
from ..learners.task import Task
from ..splines.process import GaussianProcess
from ..splines.selection import best_setting, first_setting
from .sketch import Sketch

_MOST_POINTS = 3000
# The multiplications that all the factorisations may take. Each pattern of gaps has its own.
_WORK = 5e10
_LEAST_POINTS = 3


def with_unknowns_filled(task: Task, predict: Callable[[Array], Array] | None = None) -> Task:
    """The task with no NaN in its targets. `predict` is an earlier model's, from rows of the matrix to y's units."""
    data = task.data
    if task.targets.classes is not None:
        return task
    has_gaps = any(first_nonfinite(piece) is not None for piece in data.pieces(data.y))
    if not data.total(has_gaps):
        return task
    y = np.array(on_host(data.y), dtype=np.float64)
    unknown = np.isnan(y)
    gappy = data.subset(data.take(unknown).any(axis=1))
    predict = predict or _Filler(task, data.take(unknown))
    guesses = np.concat([y[:0], *(on_host(predict(piece)) for piece in gappy.pieces(gappy.X))])
    y[gappy.rows] = np.where(unknown[gappy.rows], guesses, y[gappy.rows])
    return replace(task, data=replace(data, y=y, unknown=unknown))


class _Filler:
    """Predicts each output that has gaps, from the rows in which it is known. A curve's outputs share a setting."""

    def __init__(self, task: Task, unknown: np.ndarray) -> None:
        self._output_map = task.targets.output_map
        n_patterns = int(task.data.total(np.unique(unknown, axis=1).shape[1]))
        most = int(min(_MOST_POINTS, (3 * _WORK / n_patterns) ** (1 / 3)))
        self._sketch = sketch = Sketch(task, most)
        has_gaps, is_known = task.data.total(unknown.sum(axis=0)) > 0, ~np.isnan(sketch.y)
        can_learn = has_gaps & (is_known.sum(axis=0) >= _LEAST_POINTS) & (len(sketch.columns.live) > 0)
        curves = [curve[can_learn[curve]] for curve in sketch.curves if can_learn[curve].any()]
        self._splines = []
        for curve in curves:
            typical = curve[np.argsort(is_known[:, curve].sum(axis=0))[len(curve) // 2]]
            rows, effort = np.flatnonzero(is_known[:, typical]), task.config.effort / len(curves)
            data = sketch.observations(rows, sketch.standardised[rows, typical, None])
            setting = best_setting(data, first_setting(data, sketch.columns.plain_geometry, effort), effort)
            patterns, numbers = np.unique(is_known[:, curve], axis=1, return_inverse=True)
            for number, pattern in enumerate(patterns.T):
                rows, outputs = np.flatnonzero(pattern), curve[numbers == number]
                data = sketch.observations(rows, sketch.standardised[np.ix_(rows, outputs)])
                spline = GaussianProcess(data, setting, rows).spline(data.values[0])
                self._splines.append((outputs, setting.geometry, spline))

    def __call__(self, X: Array) -> np.ndarray:
        points, host = self._sketch.points_of(X), self._sketch.host
        standardised = np.zeros((len(points), self._output_map.n_outputs))
        for outputs, geometry, spline in self._splines:
            standardised[:, outputs] = spline(geometry.apply(points, host))
        if self._output_map.exponential:  # counts are scaled, and not yet logarithms
            return np.maximum(standardised, 0) * self._output_map.scale
        return self._output_map.in_own_units(standardised, host)
