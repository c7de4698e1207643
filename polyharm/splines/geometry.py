"""The map from a spline's columns to the space in which it measures distances, with learnable parts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend

#: A full bend puts the logarithm's pole this share of the half-range short of reaching the data.
_MOST_TILT = 0.98
#: A bend is never exactly straight, which would divide by zero.
_LEAST_TILT = 1e-3
#: The share of a full bend that learning may start from. Any nearer, it would find no slope to come back by.
_MOST_USUAL_BEND = 0.99
#: Near its pole, the logarithm turns into a line of finite slope.
POLE_WIDTH = 0.02


@dataclass(frozen=True, eq=False)
class Geometry:
    """u -> (bend(u) × metric) @ (I + shear), for columns u that span −1 to 1. The arrays are NumPy's.

    A bend is ln(1 + t u) / t, which stretches one end of a column. A quantity that acts through its logarithm or a
    power is then simpler to interpolate.

    Attributes:
        log_metric: (n,).
        bends: (n,), of any size, with 0 for straight.
        shear: (n, n), with a zero diagonal. It lets the function vary along other directions than the axes.
        bendable: (n,), the columns that are bent at all.
        usual_bends: (n,), where learning starts, and what the prior draws the bends to.
    """

    log_metric: np.ndarray
    bends: np.ndarray
    shear: np.ndarray
    bendable: np.ndarray
    usual_bends: np.ndarray

    @classmethod
    def plain(cls, n_columns: int, bendable: np.ndarray | None = None, medians: np.ndarray | float = 0.0) -> "Geometry":
        """Equal columns, in which the points are about 1 apart. Bends take the points' `medians` to the middle."""
        bendable = np.zeros(n_columns, dtype=bool) if bendable is None else bendable
        log_metric = np.full(n_columns, -0.5 * np.log(n_columns))
        tilts = bendable * -2 * medians / (1 + medians**2)
        bends = np.arctanh(np.clip(tilts / _MOST_TILT, -_MOST_USUAL_BEND, _MOST_USUAL_BEND))
        return cls(log_metric, bends, np.zeros((n_columns, n_columns)), bendable, bends)

    @property
    def metric(self) -> np.ndarray:
        """The factor on each column, (n,)."""
        return np.exp(self.log_metric)

    @property
    def tilts(self) -> np.ndarray:
        """t of each column, (n,)."""
        tilts = _MOST_TILT * np.tanh(self.bends)
        return np.where(np.abs(tilts) < _LEAST_TILT, _LEAST_TILT, tilts)

    @property
    def matrix(self) -> np.ndarray:
        """The linear part, (n, n)."""
        return self.metric[:, None] * (np.eye(len(self.shear)) + self.shear)

    @property
    def relevant(self) -> np.ndarray:
        """(n,), the columns along which the function changes noticeably."""
        return self.log_metric > self.log_metric.max() - 4.0

    def strongest(self, count: int) -> np.ndarray:
        """(n,), at most so many columns, along which the function changes fastest."""
        return np.argsort(np.argsort(-self.log_metric)) < count

    @property
    def numbers(self) -> np.ndarray:
        """All that can be learned, as one vector: the log metric, the bends and the shear."""
        return np.concat([self.log_metric, self.bends, self.shear.ravel()])

    def with_numbers(self, numbers: np.ndarray) -> "Geometry":
        """The inverse of `numbers`."""
        n = len(self.log_metric)
        return replace(self, log_metric=numbers[:n], bends=numbers[n : 2 * n], shear=numbers[2 * n :].reshape(n, n))

    def zoomed(self, log_factor: float) -> "Geometry":
        """With all distances multiplied by a factor."""
        return replace(self, log_metric=self.log_metric + log_factor)

    def apply(self, points: Array, backend: Backend) -> Array:
        """Float64 points (..., n) on the backend -> their positions."""
        return self._bent(points, backend) @ backend.asarray(self.matrix, "float64")

    def _bent(self, points: Array, backend: Backend) -> Array:
        chosen, n = np.flatnonzero(self.bendable), len(self.bendable)
        if not len(chosen):
            return points
        xp, tilts = backend.xp, backend.asarray(self.tilts[chosen], "float64")
        argument = (1.0 + tilts * backend.take_columns(points, chosen)) / POLE_WIDTH
        bent = (xp.asinh(argument) - float(np.arcsinh(1 / POLE_WIDTH))) / tilts
        sources = np.where(self.bendable, n + np.cumsum(self.bendable) - 1, np.arange(n))
        return backend.take_columns(xp.concat([points, bent], axis=-1), sources)

    def motions(self, points: Array, chosen: np.ndarray, backend: Backend) -> "Motions":
        """How some of its numbers move the `points` (..., n). `chosen` is a mask of `numbers`."""
        xp, n = backend.xp, len(self.log_metric)
        metric, tilts, mixing = (
            backend.asarray(array, "float64") for array in (self.metric, self.tilts, np.eye(n) + self.shear)
        )
        bent = self._bent(points, backend)
        by_tilts = (points / xp.sqrt(POLE_WIDTH**2 + (1.0 + tilts * points) ** 2) - bent) / tilts
        by_bends = by_tilts * backend.asarray(_MOST_TILT / np.cosh(self.bends) ** 2, "float64")
        positions = (bent * metric) @ mixing
        # A column's metric and bend move points along its row of `mixing`, and a shear moves them along an axis.
        places = xp.concat([positions @ mixing.mT, positions], axis=-1)
        speeds = xp.concat([bent * metric, by_bends * metric], axis=-1)
        own, (sources, targets) = np.arange(n), np.divmod(np.arange(n * n), n)
        return Motions(
            backend.take_columns(places, np.r_[own, own, n + targets][chosen]),
            backend.take_columns(speeds, np.r_[own, n + own, sources][chosen]),
        )


class Motions(NamedTuple):
    """Each of p numbers moves all points in one direction. So it changes a squared distance by 2 Δplace Δspeed.

    Attributes:
        places: (..., p), where each point lies along that direction.
        speeds: (..., p), how fast it moves.
    """

    places: Array
    speeds: Array
