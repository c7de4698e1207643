"""Turns a spline's variance into a deviation that matches its errors.

One amplitude would serve only if the data were exactly as rough as the kernel supposes. Real data is smoother or
rougher, so errors between neighbours say little about errors across a gap. So the amplitude is measured at every
scale, by leaving out points from thinner and thinner subsets, and is a function of the variance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend
from .basis import Basis
from .grids import MOST_COLUMNS, point_scales
from .kernels import RadialKernel
from .neighbourhoods import neighbourhoods
from .samples import Samples
from .system import process_of

_THINNING = 3
_FEWEST_POINTS = 10
#: An amplitude is a mean over at least this many errors, and over variances within about this logarithm.
_FEWEST_ERRORS, _BANDWIDTH = 12, 0.6
_MOST_KNOTS = 24
#: Among even points, one that is left out has about this many times the variance of a place between them.
_LEFT_OUT_EXCESS = 3.0


class Noise(NamedTuple):
    """The noise's variance in a row of mean weight is `scatter` + `smoothing` × the amplitude.

    Attributes:
        scatter: (s,): the part that was seen among merged rows.
        smoothing: That row's smoothing, times the share of rows that are left after merging.
    """

    scatter: np.ndarray
    smoothing: float

    @classmethod
    def of_unmerged(cls, samples: Samples) -> "Noise":
        """The noise for samples of one row each."""
        with np.errstate(divide="ignore", over="ignore"):
            return cls(np.zeros(samples.values.shape[1]), float(1 / np.mean(1 / samples.smoothing)))


class LeftOut(NamedTuple):
    """Leave-one-out residuals (m, s), their variances (m,), the smoothing in those, and the samples' numbers."""

    residuals: np.ndarray
    variances: np.ndarray
    smoothing: np.ndarray
    samples: np.ndarray

    def take(self, kept: np.ndarray) -> "LeftOut":
        """Some of them, by position or mask."""
        return LeftOut(*(array[kept] for array in self))

    def usable(self) -> "LeftOut":
        """Without the points that the tail can't do without, or that float64 failed on."""
        return self.take(np.isfinite(self.variances) & np.isfinite(self.residuals).all(axis=1))

    def log_variances(self) -> np.ndarray:
        """(m,): the logarithms of the variances without the smoothing."""
        return np.log(np.maximum(self.variances - self.smoothing, 1e-6 * self.variances))

    def amplitudes(self) -> np.ndarray:
        """(m, s): each residual's estimate of the amplitude."""
        return self.residuals**2 / self.variances[:, None]


class Calibration:
    """Variances (r,) -> deviations (r, s). The amplitude's logarithm is linear between knots, and level beyond."""

    def __init__(self, knots: np.ndarray, amplitudes: np.ndarray, noise: np.ndarray, backend: Backend) -> None:
        self._xp, self.noise = backend.xp, noise
        logs = np.log(amplitudes + 1e-300)
        slopes = np.diff(logs, axis=0) / np.diff(knots)[:, None]
        arrays = knots[:-1], knots[1:], slopes, logs[0], noise
        self._starts, self._ends, self._slopes, self._first, self._noise = (
            backend.asarray(array, "float64") for array in arrays
        )

    def __call__(self, variances: Array) -> Array:
        return self._xp.sqrt(self.without_noise(variances) + self._noise)

    def without_noise(self, variances: Array) -> Array:
        """Variances (r,) -> those (r, s) of the spline's own errors, in the values' units."""
        xp, variances = self._xp, variances[:, None]
        climbed = xp.maximum(xp.minimum(xp.log(variances), self._ends), self._starts) - self._starts
        return variances * xp.exp(self._first + climbed @ self._slopes)


def calibrate(
    samples: Samples, finest: LeftOut, noise: Noise, kernel: RadialKernel, degree: int, backend: Backend
) -> Calibration:
    """The deviation of a spline whose own leave-one-out errors are `finest`."""
    finest = finest.usable()
    if len(finest.variances) == 0:  # the tail passes through all points, so only their spread is known
        spread = samples.values.var(axis=0)
        (size,) = kernel.magnitude(np, np.sum(np.ptp(samples.points, axis=0) ** 2, keepdims=True))
        return Calibration(np.array([0.0, 1.0]), np.stack([spread, spread]) / (size or 1.0), noise.scatter, backend)

    logs, amplitudes = finest.log_variances(), finest.amplitudes()
    reach = np.quantile(logs, 0.98)
    for level in _thinner_levels(samples, kernel, degree, backend):
        level_logs = level.log_variances() - np.log(_LEFT_OUT_EXCESS)
        beyond = level_logs > reach  # where the spline's own errors speak, they know better
        logs, amplitudes = np.r_[logs, level_logs[beyond]], np.r_[amplitudes, level.amplitudes()[beyond]]
    lowest, highest = np.quantile(logs, 0.01), logs.max() + 0.1
    knots = np.linspace(lowest, highest, min(2 + int(highest - lowest), _MOST_KNOTS))

    distances = np.abs(logs - knots[:, None])
    widths = np.maximum(np.sort(distances, axis=1)[:, min(_FEWEST_ERRORS, len(logs) - 1)], _BANDWIDTH)
    weights = np.maximum(1 - (distances / (1.5 * widths[:, None])) ** 2, 0)
    amplitudes = weights @ amplitudes / weights.sum(axis=1, keepdims=True)
    # More variance never gives less deviation.
    variances = np.exp(knots)[:, None]
    amplitudes = np.maximum.accumulate(amplitudes * variances, axis=0) / variances
    return Calibration(knots, amplitudes, noise.scatter + noise.smoothing * finest.amplitudes().mean(axis=0), backend)


def _thinner_levels(samples: Samples, kernel: RadialKernel, degree: int, backend: Backend) -> Iterator[LeftOut]:
    count, n_inputs = samples.points.shape
    ranked = np.random.default_rng(0).permutation(count)
    if n_inputs <= MOST_COLUMNS:  # then thin evenly, which turns survey lines into a grid
        ranked = ranked[np.argsort(-point_scales(samples.points)[ranked], kind="stable")]
    while count // _THINNING >= _FEWEST_POINTS:
        count //= _THINNING
        thinned = samples.take(ranked[:count])
        members, inner = neighbourhoods(thinned.points)
        points, values, smoothing = thinned.stacked(members, backend)
        residuals, variances = left_out_on_host(Basis(points, kernel, degree, backend), smoothing, values)
        inside = (slice(None), slice(0, inner))
        numbers = ranked[members[inside]].reshape(-1)
        residuals, variances = np.concat(residuals[inside]), np.concat(variances[inside])
        yield LeftOut(residuals, variances, samples.smoothing[numbers], numbers).usable()


def left_out_on_host(
    basis: Basis, smoothing: Array, values: Array, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A stack's residuals (c, k, s) and their variances (c, k), with points left out alone or in `groups` (c, k)."""
    system = process_of(basis, smoothing)
    radial = system.solve(values).radial
    if groups is None:
        residuals, variances = map(basis.backend.to_host, system.leave_one_out(radial))
    else:
        residuals, variances = system.leave_groups_out(radial, groups)
    return residuals, variances[..., 0]
