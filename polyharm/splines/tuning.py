"""Tunes one kernel's geometry and smoothing, by the restricted likelihood and weak priors."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend
from .basis import Basis
from .geometry import Geometry
from .kernels import RadialKernel
from .likelihood import Likelihood
from .newton import Evaluated, descend

# The priors, as weights on squares that are added to the deviance. They matter only on few points.
_UNEQUAL_METRIC, _LARGE_METRIC, _BEND, _SHEAR = 0.2, 0.1, 4.0, 30.0
# For a log metric, a bend, a shear and the log smoothing.
_BOUNDS, _STRIDES = np.array([(-10, 9), (-3, 3), (-3, 3), (-34, 6)]), np.array([1.0, 1.0, 1.0, 5.0])
# A gain in the deviance for each point that is not worth another iteration.
_TOLERANCE = 2e-3
# A step costs the cube of the free numbers, and a weak column's bend changes little.
_MOST_BENT = 32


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


def _prior(setting: Setting) -> tuple[float, np.ndarray]:
    """The priors' cost, and its gradient by the geometry's numbers."""
    geometry = setting.geometry
    unequal = geometry.log_metric - geometry.log_metric.mean()
    unusual = geometry.bends - geometry.usual_bends
    cost = _UNEQUAL_METRIC * unequal @ unequal + _BEND * unusual @ unusual
    cost += _SHEAR * np.sum(geometry.shear**2)
    by_log_metric = 2 * _UNEQUAL_METRIC * unequal
    if setting.kernel.least_degree < 0:  # a polyharmonic kernel has no scale
        cost += _LARGE_METRIC * np.sum(np.log1p(geometry.metric**2) ** 2)
        by_log_metric += 4 * _LARGE_METRIC * np.log1p(geometry.metric**2) / (1 + geometry.metric**-2)
    return float(cost), np.concat([by_log_metric, 2 * _BEND * unusual, 2 * _SHEAR * geometry.shear.ravel()])


class _Parameters:
    """The free numbers of a setting as one vector: those of its geometry, and the smoothing's logarithm.

    Attributes:
        start: Their values in the first setting.
        bounds: (p, 2), their least and greatest values.
        strides: (p,), how far each may move in the first step.
    """

    def __init__(self, start: Setting, free: Free) -> None:
        self._start, n = start, len(start.geometry.log_metric)
        sheared = np.zeros(n, dtype=bool) if free.sheared is None else free.sheared
        pairs = np.outer(sheared, sheared) & ~np.eye(n, dtype=bool)
        bent = start.geometry.bendable & start.geometry.strongest(_MOST_BENT)
        smoothing = free.smoothing and start.smoothing > 0
        self._free = np.r_[np.full(n, free.metric), bent & free.metric, pairs.ravel(), smoothing]
        self._all = np.r_[start.geometry.numbers, math.log(start.smoothing or 1.0)]
        kinds = np.repeat(np.arange(4), [n, n, n * n, 1])[self._free]
        self.start, self.bounds, self.strides = self._all[self._free], _BOUNDS[kinds], _STRIDES[kinds]
        is_metric = kinds == 0
        self._prior_curvature = 2 * np.diag(np.array([_UNEQUAL_METRIC, _BEND, _SHEAR, 0])[kinds])
        self._prior_curvature -= 2 * _UNEQUAL_METRIC / n * np.outer(is_metric, is_metric)

    def setting(self, vector: np.ndarray) -> Setting:
        numbers = self._all.copy()
        numbers[self._free] = vector
        smoothing = math.exp(numbers[-1]) if self._free[-1] else self._start.smoothing
        return replace(self._start, geometry=self._start.geometry.with_numbers(numbers[:-1]), smoothing=smoothing)

    def derivatives(
        self, setting: Setting, likelihood: Likelihood, data: Observations
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cost's gradient and curvature."""
        gradient, curvature = likelihood.derivatives(
            setting.geometry.motions(data.points, self._free[:-1], data.backend)
        )
        count = len(self.start)  # without the smoothing, if that is fixed
        by_prior = np.append(_prior(setting)[1], 0.0)[self._free]
        return gradient[:count] + by_prior, curvature[:count, :count] + self._prior_curvature


def tune(data: Observations, start: Setting, free: Free, evaluations: int) -> Setting:
    """The best setting that so many `evaluations` of the likelihood find from `start`, with its cost on `data`."""
    parameters = _Parameters(start, free)

    def evaluate(vector: np.ndarray) -> Evaluated:
        setting = parameters.setting(vector)
        likelihood = setting.likelihood(data)
        cost = likelihood.deviance + _prior(setting)[0]
        return Evaluated(vector, cost, partial(parameters.derivatives, setting, likelihood, data))

    tolerance = _TOLERANCE * data.points.shape[0] * data.size
    best = descend(evaluate, parameters.start, parameters.bounds, parameters.strides, evaluations, tolerance)
    return replace(parameters.setting(best.vector), cost=best.cost)
