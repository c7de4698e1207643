"""The map from a spline's columns to the space in which it measures distances, with learnable parts."""

from dataclasses import dataclass, replace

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

    def pull_back(self, points: Array, by_positions: Array, backend: Backend) -> "Geometry":
        """A gradient (r, n) by the positions of points (r, n) -> the gradient by each field."""
        xp, bent, chosen = backend.xp, self._bent(points, backend), np.flatnonzero(self.bendable)
        by_matrix = backend.to_host(bent.mT @ by_positions)
        by_bends = np.zeros_like(self.bends)
        if len(chosen):
            tilts, straight = backend.asarray(self.tilts[chosen], "float64"), backend.take_columns(points, chosen)
            slopes = straight / xp.sqrt(POLE_WIDTH**2 + (1.0 + tilts * straight) ** 2)
            by_tilts = (slopes - backend.take_columns(bent, chosen)) / tilts
            by_bent = by_positions @ backend.asarray(self.matrix[chosen].T, "float64")
            by_bends[chosen] = backend.to_host(xp.sum(by_bent * by_tilts, axis=0))
            by_bends *= _MOST_TILT / np.cosh(self.bends) ** 2
        by_log_metric = np.sum(by_matrix * self.matrix, axis=1)
        return replace(self, log_metric=by_log_metric, bends=by_bends, shear=self.metric[:, None] * by_matrix)
