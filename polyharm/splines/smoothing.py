"""Chooses the smoothing with the least leave-one-out error."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from ..backends import Backend
from .basis import Basis
from .grids import MOST_COLUMNS, smoothing_groups
from .kernels import RadialKernel
from .neighbourhoods import MOST_WHOLE, neighbourhoods
from .samples import Samples
from .solving import spread_of
from .system import System

#: The one smoothing that is factorised, and the least that is tried, beside the size of the kernel matrix's entries.
_REFERENCE, _LEAST = 1e-6, 1e-13
#: A neighbourhood can't judge a smoothing that leaves it fewer degrees of freedom than this.
_LEAST_FREEDOM = 6
_MOST_ROUNDS = 6


def choose_smoothing(samples: Samples, kernel: RadialKernel, degree: int, backend: Backend) -> float:
    """The best factor for the smoothing of `samples`, which has no zeros and no repeated points.

    Many points are judged in neighbourhoods. Those see only so far, so the points that the smoothing found so
    far would blur together are merged, and the search is made again, until it settles.
    """
    judged = samples
    for _ in range(_MOST_ROUNDS):
        smoothing = _Errors(judged, kernel, max(degree, kernel.least_degree), backend).least()
        if samples.points.shape[1] > MOST_COLUMNS or len(samples.points) <= MOST_WHOLE:
            break
        groups = smoothing_groups(samples.scaled(smoothing), kernel, MOST_WHOLE)
        if 0.7 < (groups.max() + 1) / len(judged.points) < 1.5:
            break
        judged = samples.merged(groups)
    return smoothing


class _Errors:
    """The leave-one-out error for any smoothing, from one eigendecomposition.

    Let G be the projected inverse at smoothing s₀, scaled by the samples' own smoothing, with eigenvalues g. At
    smoothing s it has the same eigenvectors, and eigenvalues g / (1 + (s − s₀) g). The error is (G y)ᵢ / Gᵢᵢ.
    """

    def __init__(self, samples: Samples, kernel: RadialKernel, degree: int, backend: Backend) -> None:
        self._backend, xp = backend, backend.xp
        members, inner = neighbourhoods(samples.points)
        standard = (samples.values - samples.values.mean(axis=0)) / spread_of(samples.values)
        points, values, relative = samples._replace(values=standard).stacked(members, backend)
        basis = Basis(points, kernel, degree, backend)
        middle = members.shape[1] // 2
        self._sizes = xp.sort(basis.magnitudes / relative, axis=1)[:, middle : middle + 1, :]
        self._reference = _REFERENCE * self._sizes
        roots = xp.sqrt(relative)
        inverse = System(basis, self._reference * relative).projected_inverse() * roots * roots.mT
        # A neighbourhood that float64 can't solve gets no say.
        eigenvalues, vectors = xp.linalg.eigh(xp.where(xp.isfinite(inverse), inverse, xp.zeros_like(inverse)))
        # The tail's eigenvalues are 0 but for rounding.
        eigenvalues = eigenvalues[..., None]
        self._eigenvalues = eigenvalues * xp.astype(eigenvalues * self._sizes > 1e-6, xp.float64)
        self._rotated = vectors.mT @ (values / roots)
        self._vectors = vectors[:, :inner, :]
        self._squares = self._vectors * self._vectors
        self._whole = inner == len(samples.points)

    def __call__(self, log_smoothing: float) -> float:
        xp = self._backend.xp
        smoothing = math.exp(log_smoothing) + _LEAST * self._sizes
        inverse = self._eigenvalues / xp.abs(1.0 + (smoothing - self._reference) * self._eigenvalues)
        diagonal = self._squares @ inverse
        # A point that the tail can't do without has no error to give.
        judged = diagonal * (self._sizes + smoothing) > 1e-9
        errors = (self._vectors @ (inverse * self._rotated)) / diagonal
        return float(xp.sum(xp.where(judged, errors, xp.zeros_like(errors)) ** 2))

    def least(self) -> float:
        """The smoothing with the least error."""
        sizes = self._backend.to_host(self._sizes)
        lowest, highest = math.log(_LEAST * sizes.min()), math.log(self._largest_smoothing(sizes))
        # The error may have several minima, so a grid comes first.
        grid = np.arange(lowest, max(highest, lowest + 2), 1.0)
        best = int(np.argmin([self(value) for value in grid]))
        bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return math.exp(minimize_scalar(self, bounds=bracket, options={"xatol": 0.05}).x)

    def _largest_smoothing(self, sizes: np.ndarray) -> float:
        if self._whole:
            return 10.0 * self._vectors.shape[1] * float(sizes.max())
        eigenvalues = self._backend.to_host(self._eigenvalues)[..., 0]
        eigenvalues = np.sort(np.where(eigenvalues > 0, eigenvalues, np.inf), axis=1)
        return 1 / float(np.quantile(eigenvalues[:, _LEAST_FREEDOM], 0.25, method="lower"))
