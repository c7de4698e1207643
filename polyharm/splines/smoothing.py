"""Chooses the smoothing with the least leave-one-out error."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from ..backends import Backend, cached_property
from .basis import Basis
from .grids import MOST_COLUMNS, smoothing_groups
from .kernels import RadialKernel
from .neighbourhoods import MOST_WHOLE, neighbourhoods
from .samples import Samples
from .solving import standardised
from .system import System

#: The one smoothing that is factorised, and the least that is tried, beside the size of the kernel matrix's entries.
_REFERENCE, _LEAST = 1e-6, 1e-13
#: A neighbourhood can't judge a smoothing that leaves it fewer degrees of freedom than this.
_LEAST_FREEDOM = 6
_MOST_ROUNDS = 8
#: A point is a stray if it lies this many times further out than most.
_STRAY = 20.0


def choose_smoothing(samples: Samples, kernel: RadialKernel, degree: int, backend: Backend) -> float:
    """The best factor for the smoothing of `samples`, which has no zeros and no repeated points.

    Many points are judged in neighbourhoods. Those see only so far, so the points that the smoothing found so
    far would blur together are merged, and the search is made again, until it settles.
    """
    judged, smoothing = samples, 0.0
    for _ in range(_MOST_ROUNDS):
        errors = LeaveOneOut(judged, kernel, degree, backend)
        previous, smoothing = smoothing, errors.best_smoothing()
        if previous / 2 < smoothing < 2 * previous:
            break
        wants_more = smoothing > errors.largest_smoothing / 4
        merged = judged_samples(samples, kernel, 10 * smoothing if wants_more else smoothing)
        if 0.9 < len(merged.points) / len(judged.points) < 1.1:
            break
        judged = merged
    return smoothing


def judged_samples(samples: Samples, kernel: RadialKernel, smoothing: float) -> Samples:
    """The samples, merged as far as that smoothing allows if they are too many to be judged whole."""
    count, n_inputs = samples.points.shape
    if count <= MOST_WHOLE or n_inputs > MOST_COLUMNS or smoothing == 0:
        return samples
    return samples.merged(smoothing_groups(samples.scaled(smoothing), kernel, MOST_WHOLE))


class LeaveOneOut:
    """The mean squared leave-one-out error at any smoothing, from one eigendecomposition.

    Let G be the projected inverse at smoothing s₀, scaled by the samples' own smoothing, with eigenvalues g. At
    smoothing s it has the same eigenvectors, and eigenvalues g / (1 + (s − s₀) g). The error is (G y)ᵢ / Gᵢᵢ.
    """

    def __init__(self, samples: Samples, kernel: RadialKernel, degree: int, backend: Backend) -> None:
        self._backend, xp = backend, backend.xp
        members, inner = neighbourhoods(samples.points)
        points, values, relative = samples._replace(values=standardised(samples.values)).stacked(members, backend)
        basis = Basis(points, kernel, max(degree, kernel.least_degree), backend)
        # A stray point's error is huge whatever the smoothing, and would drown all the others.
        distances = xp.linalg.vector_norm(points[:, :inner, :] - basis.frame.centre, axis=-1, keepdims=True)
        self._is_near = distances < _STRAY * basis.frame.unit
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

    def __call__(self, factor: float) -> float:
        xp = self._backend.xp
        smoothing = factor + _LEAST * self._sizes
        inverse = self._eigenvalues / xp.abs(1.0 + (smoothing - self._reference) * self._eigenvalues)
        diagonal = self._squares @ inverse
        # A point that the tail can't do without has no error to give.
        judged = self._is_near & (diagonal * (self._sizes + smoothing) > 1e-9)
        errors = (self._vectors @ (inverse * self._rotated)) / diagonal
        total = xp.sum(xp.where(judged, errors, xp.zeros_like(errors)) ** 2)
        mean = float(total / xp.sum(xp.astype(judged, xp.float64)))
        return mean if math.isfinite(mean) else 1e300

    def best_smoothing(self) -> float:
        """The smoothing with the least error."""
        sizes = self._backend.to_host(self._sizes)
        lowest, highest = math.log(_LEAST * sizes.min()), math.log(self.largest_smoothing + 1e-300)
        # The error may have several minima, so a grid comes first.
        grid = np.arange(lowest, max(highest, lowest + 2), 1.0)
        best = int(np.argmin([self(math.exp(value)) for value in grid]))
        bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = minimize_scalar(
            lambda value: math.log(self(math.exp(value)) + 1e-300), bounds=bracket, options={"xatol": 0.05}
        )
        return math.exp(found.x)

    @cached_property
    def largest_smoothing(self) -> float:
        """The most that these points can judge."""
        if self._whole:
            return 10.0 * self._vectors.shape[1] * float(self._backend.xp.max(self._sizes))
        eigenvalues = self._backend.to_host(self._eigenvalues)[..., 0]
        eigenvalues = np.sort(np.where(eigenvalues > 0, eigenvalues, np.inf), axis=1)
        return 1 / float(np.quantile(eigenvalues[:, _LEAST_FREEDOM], 0.25, method="lower"))
