"""Patches of one size and one degree, which are solved and evaluated in stacks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend, get_backend, spans
from .basis import Basis, Coefficients, Frame
from .deviation import left_out_on_host
from .kernels import RadialKernel
from .samples import Samples
from .solving import solve_closely, spread_of
from .tail import tail_matrix

#: By the number of columns: the degree of tail that a patch can bear if its points fill its box.
RICH_DEGREES = {1: 3, 2: 3, 3: 4, 4: 3}
#: The largest variance of such a polynomial at the box's corners, when it is fitted to unit noise in the box.
_MOST_LEVERAGE = {1: 1e3, 2: 1e5, 3: 1e6, 4: 1e6}
#: The patches that the rich tail is tried on, and the share of their squared error that it must get below.
_TRIAL_PATCHES, _RICH_ERROR = 16, 0.5


class PatchGroup(NamedTuple):
    """Solved patches, on the host.

    Attributes:
        degree: Of their tails.
        members: (patches, k): each one's samples.
        centres: (patches, 1, n): the centre of its frame.
        units: (patches, 1, 1): the unit of its frame.
        radial: (patches, k, s): the kernels' coefficients.
        tail: (patches, q, s): the monomials' coefficients.
    """

    degree: int
    members: np.ndarray
    centres: np.ndarray
    units: np.ndarray
    radial: np.ndarray
    tail: np.ndarray

    def on_backend(self, samples: Samples, kernel: RadialKernel, backend: Backend) -> tuple[Basis, Coefficients]:
        """All of the patches, as a stack that can be evaluated."""
        arrays = samples.points[self.members], self.centres, self.units, self.radial, self.tail
        points, centres, units, radial, tail = (backend.asarray(array, "float64") for array in arrays)
        return Basis(points, kernel, self.degree, backend, Frame(centres, units)), Coefficients(radial, tail)


class Stacks(NamedTuple):
    """Works on patches of `samples` in batches. Its methods take the patches' members (patches, k)."""

    samples: Samples
    kernel: RadialKernel
    backend: Backend

    def map(
        self,
        function: Callable[..., tuple[np.ndarray, ...]],
        members: np.ndarray,
        degree: int,
        added: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """Join ``function(basis, smoothing, values)``, which gives host arrays (c, ...), over the batches.

        `added` (patches, k) is more smoothing for the members.
        """
        count, size = members.shape

        def work(span: slice) -> tuple[np.ndarray, ...]:
            points, values, smoothing = self.samples.stacked(members[span], self.backend)
            if added is not None:
                smoothing = smoothing + self.backend.asarray(added[span, :, None], "float64")
            return function(Basis(points, self.kernel, degree, self.backend), smoothing, values)

        batches = spans(count, max(1, self.backend.chunk_elements // size**2))
        with self.backend.scope(own_threads=True):
            results = self.backend.map(work, batches, cost=float(size**3 * batches[0].stop))
        return [np.ascontiguousarray(np.concat(part)) for part in zip(*results, strict=True)]

    def solve(
        self, members: np.ndarray, degree: int, spread: np.ndarray, added: np.ndarray | None = None
    ) -> tuple[PatchGroup, float]:
        """The solved patches, and the most that float64 left of any equation, over the values' `spread` (s,)."""
        backend = self.backend

        def solve(basis: Basis, smoothing: Array, values: Array) -> tuple[np.ndarray, ...]:
            solution = solve_closely(basis, smoothing, values, backend.asarray(spread, "float64"))
            *solved, residuals = map(backend.to_host, (*basis.frame, *solution))
            return *solved, np.abs(residuals).max(axis=(1, 2))

        *solved, misses = self.map(solve, members, degree, added)
        return PatchGroup(degree, members, *solved), float(misses.max())

    def best_degree(self, members: np.ndarray, degree: int) -> int:
        """The rich degree if it clearly lowers the leave-one-out error on a few of the patches, or else `degree`.

        On smooth data it makes up for the points that a patch lacks, and it is far better at the data's edge.
        """
        rich = RICH_DEGREES[self.samples.points.shape[1]]
        if degree >= rich:
            return degree
        trial = members[np.random.default_rng(0).permutation(len(members))[:_TRIAL_PATCHES]]
        spread = spread_of(self.samples.values)

        def errors(tried: int) -> np.ndarray:
            residuals, _ = self.map(left_out_on_host, trial, tried)
            return np.sum((residuals / spread) ** 2, axis=(1, 2))

        return rich if np.median(errors(rich) / (errors(degree) + 1e-300)) < _RICH_ERROR else degree


def fill_their_boxes(positions: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """(c,): whether the `reached` (c, k) ones among points (c, k, n) fix a rich tail all over the box [-1, 1]ⁿ."""
    numpy, n_inputs = get_backend("numpy"), positions.shape[-1]
    degree = RICH_DEGREES[n_inputs]
    monomials = tail_matrix(positions * reached[..., None], degree, numpy)
    monomials[..., 0] = reached
    corners = tail_matrix(2.0 * np.array([list(np.ndindex(*[2] * n_inputs))]) - 1, degree, numpy).mT
    gram = monomials.mT @ monomials + 1e-10 * np.eye(monomials.shape[-1])
    return np.sum(corners * np.linalg.solve(gram, corners), axis=1).max(axis=1) < _MOST_LEVERAGE[n_inputs]
