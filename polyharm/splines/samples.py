"""The data that a spline is fitted to, on the host."""

from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend
from ..backends.placement import on_host
from ..model.points import group_rows

#: Beyond this, the quintic kernel overflows or underflows float64.
_LARGEST_EXTENT = 1e50
#: A point is a stray if it lies this many times further out than most.
STRAY = 20.0


class Samples(NamedTuple):
    """Points (k, n), already multiplied by the metric; their values (k, s); and their smoothing (k,)."""

    points: np.ndarray
    values: np.ndarray
    smoothing: np.ndarray

    def take(self, rows: np.ndarray) -> "Samples":
        """The samples at those indices."""
        return Samples(*(array.take(rows, axis=0) for array in self))

    def merged(self, groups: np.ndarray) -> "Samples":
        """One sample for each group 0, 1, ...: the means, with weights 1 / smoothing, and the smoothing of a mean."""
        count = int(groups.max()) + 1
        least = np.full(count, np.inf)
        np.minimum.at(least, groups, self.smoothing)
        # Samples with no smoothing share all of their group's weight.
        weights = np.divide(least[groups], self.smoothing, out=np.ones(len(groups)), where=self.smoothing > 0)
        totals = np.bincount(groups, weights)

        def means(array: np.ndarray) -> np.ndarray:
            anchors = np.empty((count, array.shape[1]))
            anchors[groups] = array  # equal members then give exactly their own value
            sums = [np.bincount(groups, weights * column) for column in (array - anchors[groups]).T]
            return anchors + np.stack(sums, axis=1) / totals[:, None]

        return Samples(means(self.points), means(self.values), least / totals)

    def scaled(self, factor: float) -> "Samples":
        """The samples with their smoothing multiplied."""
        return self._replace(smoothing=factor * self.smoothing)

    def in_metric(self, factors: np.ndarray) -> "Samples":
        """The samples with their columns multiplied."""
        return self._replace(points=self.points * factors)

    def without_repeats(self) -> tuple["Samples", np.ndarray]:
        """Equal points merged, and each sample's group. That changes no spline, and smoothing 0 needs it."""
        count = len(self.points)
        if len(np.unique(self.points[:, 0])) < count:  # far quicker than comparing whole rows
            first, groups = group_rows(self.points)
            if len(first) < count:
                return self.merged(groups), groups
        return self, np.arange(count)

    def stacked(self, members: np.ndarray, backend: Backend) -> tuple[Array, Array, Array]:
        """Points (c, k, n), values (c, k, s) and smoothing (c, k, 1) on a backend, for indices (c, k)."""
        points, values, smoothing = (backend.asarray(array.take(members, axis=0), "float64") for array in self)
        return points, values, smoothing[..., None]


def read_samples(points: Any, values: Any, smoothing: Any, metric: Any) -> tuple[Samples, np.ndarray]:
    """Host samples and the metric (n,), from finite arrays anywhere. Smoothing may be one number."""
    # In C order, as in a file, so that a loaded spline rounds in the same way.
    points, values, smoothing = (np.array(on_host(a), np.float64, order="C") for a in (points, values, smoothing))
    if points.ndim != 2 or values.ndim != 2 or len(points) != len(values) or 0 in (points.size, values.size):
        raise ValueError(f"The points have shape {points.shape} and the values {values.shape}: give (k, n) and (k, s).")
    if smoothing.shape not in ((), (len(points),)) or not np.all(np.isfinite(smoothing) & (smoothing >= 0)):
        raise ValueError(f"smoothing must be finite and 0 or more: give one number, or {len(points)} of them.")
    metric = read_metric(metric, points.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        points *= metric
        extent = np.ptp(points, axis=0).max()
    if not (extent == 0 or 1 / _LARGEST_EXTENT < extent < _LARGEST_EXTENT):
        raise ValueError(f"The points span {extent:.3g}, and powers of that are beyond float64: rescale them.")
    if not np.abs(values).max() < 1e150:
        raise ValueError("The values' squares overflow float64: rescale them.")
    return Samples(points, values, np.broadcast_to(smoothing, len(points)).copy()), metric


def read_metric(metric: Any, n_inputs: int) -> np.ndarray:
    """A factor for each column, (n,). None gives ones."""
    if metric is None:
        return np.ones(n_inputs)
    message = f"metric is {metric!r}: give a finite factor, 0 or more, for each of the {n_inputs} columns."
    try:
        factors = np.array(on_host(metric), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if factors.shape != (n_inputs,) or not np.all(np.isfinite(factors) & (factors >= 0)):
        raise ValueError(message)
    return factors
