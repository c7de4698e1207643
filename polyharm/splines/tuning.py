"""Tunes one kernel's geometry and smoothing, by the restricted likelihood and weak priors."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..backends import Array, Backend
from .basis import Basis
from .geometry import Geometry
from .kernels import RadialKernel
from .likelihood import Likelihood

# The priors, as weights on squares that are added to the deviance. They matter only on few points.
_UNEQUAL_METRIC, _LARGE_METRIC, _BEND, _SHEAR = 0.2, 0.1, 4.0, 30.0
_LOG_METRIC_BOUNDS, _BEND_BOUNDS, _SHEAR_BOUNDS, _LOG_SMOOTHING_BOUNDS = (-10, 9), (-3, 3), (-3, 3), (-34, 6)
# A gain in the deviance for each point that is not worth another iteration.
_TOLERANCE = 1e-4


class Observations(NamedTuple):
    """What a spline's setting is learned from: c separate sets of k points, in float64 on the backend.

    Attributes:
        points: (c, k, n), with each column spanning about −1 to 1.
        values: (c, k, s).
        looseness: (c, k, 1), the factor on each point's smoothing: 1 / its weight.
    """

    points: Array
    values: Array
    looseness: Array
    backend: Backend

    @property
    def size(self) -> int:
        """k."""
        return self.points.shape[1]

    def first(self, count: int) -> "Observations":
        """At most so many points of each set."""
        kept = (slice(None), slice(0, min(count, self.size)), slice(None))
        return Observations(self.points[kept], self.values[kept], self.looseness[kept], self.backend)


@dataclass(frozen=True, eq=False)
class Setting:
    """All that defines a spline but its data.

    Attributes:
        smoothing: For a point of weight 1, in the geometry's units.
        cost: The deviance plus the priors, on the points that it was last judged on.
    """

    kernel: RadialKernel
    degree: int
    geometry: Geometry
    smoothing: float
    cost: float = math.inf

    @property
    def n_numbers(self) -> int:
        """About how many numbers were learned."""
        geometry, relevant = self.geometry, self.geometry.relevant
        return int(relevant.sum() + geometry.bendable[relevant].sum() + np.count_nonzero(geometry.shear))

    def likelihood(self, data: Observations) -> Likelihood:
        """The spline's system on `data`, solved."""
        basis = Basis(self.geometry.apply(data.points, data.backend), self.kernel, self.degree, data.backend)
        return Likelihood(basis, self.smoothing * data.looseness, data.values)

    def judged(self, data: Observations) -> "Setting":
        """With its cost on `data`."""
        return replace(self, cost=self.likelihood(data).deviance + _prior(self)[0])


class Free(NamedTuple):
    """What tuning may change.

    Attributes:
        metric: The columns' factors, and the bends of those that are bendable.
        smoothing: The smoothing, unless it is 0.
        sheared: (n,), the columns that the shear may mix, or None.
    """

    metric: bool = True
    smoothing: bool = True
    sheared: np.ndarray | None = None


def _prior(setting: Setting) -> tuple[float, Geometry]:
    """The priors' cost, and its gradient by the geometry."""
    geometry = setting.geometry
    unequal = geometry.log_metric - geometry.log_metric.mean()
    unusual = geometry.bends - geometry.usual_bends
    cost = _UNEQUAL_METRIC * unequal @ unequal + _BEND * unusual @ unusual
    cost += _SHEAR * np.sum(geometry.shear**2)
    by_log_metric = 2 * _UNEQUAL_METRIC * unequal
    if setting.kernel.least_degree < 0:  # a polyharmonic kernel has no scale
        cost += _LARGE_METRIC * np.sum(np.log1p(geometry.metric**2) ** 2)
        by_log_metric += 4 * _LARGE_METRIC * np.log1p(geometry.metric**2) / (1 + geometry.metric**-2)
    return float(cost), replace(
        geometry, log_metric=by_log_metric, bends=2 * _BEND * unusual, shear=2 * _SHEAR * geometry.shear
    )


class _Parameters:
    """The free numbers of a setting as one vector: log metric, bends, shear, log smoothing."""

    def __init__(self, start: Setting, free: Free) -> None:
        self._start, n = start, len(start.geometry.log_metric)
        sheared = np.zeros(n, dtype=bool) if free.sheared is None else free.sheared
        pairs = np.outer(sheared, sheared) & ~np.eye(n, dtype=bool)
        smoothing = free.smoothing and start.smoothing > 0
        self._free = np.r_[np.full(n, free.metric), start.geometry.bendable & free.metric, pairs.ravel(), smoothing]
        self._all = self._flat(start.geometry, math.log(start.smoothing or 1.0))
        bounds = [_LOG_METRIC_BOUNDS, _BEND_BOUNDS, _SHEAR_BOUNDS, _LOG_SMOOTHING_BOUNDS]
        self.bounds = np.repeat(bounds, [n, n, n * n, 1], axis=0)[self._free]
        self.start = self._all[self._free]

    @staticmethod
    def _flat(geometry: Geometry, last: float) -> np.ndarray:
        return np.r_[geometry.log_metric, geometry.bends, geometry.shear.ravel(), last]

    def setting(self, vector: np.ndarray) -> Setting:
        numbers, old = self._all.copy(), self._start.geometry
        numbers[self._free] = vector
        n = len(old.log_metric)
        geometry = replace(
            old, log_metric=numbers[:n], bends=numbers[n : 2 * n], shear=numbers[2 * n : -1].reshape(n, n)
        )
        smoothing = math.exp(numbers[-1]) if self._free[-1] else self._start.smoothing
        return replace(self._start, geometry=geometry, smoothing=smoothing)

    def gradient(self, by_geometry: Geometry, by_log_smoothing: float) -> np.ndarray:
        return self._flat(by_geometry, by_log_smoothing)[self._free]


class _Spent(Exception):
    """The evaluations are used up. SciPy would finish its line search first."""


def tune(data: Observations, start: Setting, free: Free, evaluations: int) -> Setting:
    """The best setting that L-BFGS finds from `start`, with its cost on `data`."""
    parameters, backend, xp = _Parameters(start, free), data.backend, data.backend.xp
    n_points, n_columns = data.points.shape[0] * data.size, data.points.shape[2]
    tried: list[Setting] = []

    def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        setting = parameters.setting(vector)
        likelihood, (prior, by_prior) = setting.likelihood(data), _prior(setting)
        tried.append(replace(setting, cost=likelihood.deviance + prior))
        if len(tried) >= evaluations:
            raise _Spent
        if not math.isfinite(likelihood.deviance):
            return 1e3, np.zeros_like(vector)  # the line search backs off
        points, by_points = (xp.reshape(array, (-1, n_columns)) for array in (data.points, likelihood.by_points()))
        by_geometry = setting.geometry.pull_back(points, by_points, backend)
        gradient = parameters.gradient(by_geometry, likelihood.by_log_smoothing()) + parameters.gradient(by_prior, 0.0)
        return tried[-1].cost / n_points, gradient / n_points

    if not len(parameters.start):
        return start.judged(data)
    with suppress(_Spent):
        options = {"ftol": _TOLERANCE, "maxcor": 20}
        minimize(objective, parameters.start, jac=True, method="L-BFGS-B", bounds=parameters.bounds, options=options)
    return min(tried, key=lambda setting: setting.cost)
