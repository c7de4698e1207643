"""A spline for any number of points: small exact splines on overlapping patches, blended smoothly."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend, cached_property, spans
from .basis import Basis, Coefficients, Frame
from .deviation import LeftOut, Noise, left_out_on_host
from .kernels import RadialKernel
from .partition import PATCH_SIZES, RICHEST_DEGREES, SMOOTHED_PATCH_SIZES, Partition, partition
from .samples import Samples
from .solving import solve_closely, spread_of
from .spline import Spline
from .system import process_of
from .tail import tail_size
from .tiles import Job, blended
from .tree import Cover, Pairs, Tree

#: The patches that a richer tail is tried on, and the share of their squared error that it must get below.
_TRIAL_PATCHES, _RICHER_ERROR = 16, 0.5
_CALIBRATED_PATCHES = 150


class _Stacks(NamedTuple):
    """Works on the `samples` of patches with `members` (patches, k), in batches."""

    samples: Samples
    members: np.ndarray
    kernel: RadialKernel
    backend: Backend

    def map(
        self,
        function: Callable[[Basis, Array, Array], tuple[np.ndarray, ...]],
        patches: np.ndarray,
        degrees: np.ndarray,
    ) -> list[np.ndarray]:
        """Join ``function(basis, smoothing, values)``, which gives host arrays (c, ...), over patches of `degrees`."""
        size = self.members.shape[1]
        most = max(1, self.backend.chunk_elements // size**2)
        groups = [np.flatnonzero(degrees == degree) for degree in np.unique(degrees)]
        batches = [group[span] for group in groups for span in spans(len(group), most)]

        def work(batch: np.ndarray) -> tuple[np.ndarray, ...]:
            points, values, smoothing = self.samples.stacked(self.members[patches[batch]], self.backend)
            return function(Basis(points, self.kernel, int(degrees[batch[0]]), self.backend), smoothing, values)

        with self.backend.scope(own_threads=True):
            results = self.backend.map(work, batches, cost=float(size**3))
        places = np.argsort(np.concat(batches))
        return [np.concat(part)[places] for part in zip(*results, strict=True)]


@dataclass(frozen=True, eq=False, repr=False)
class PatchSpline(Spline):
    """Patches blended by weights that sum to 1 and have two continuous derivatives. All arrays are on the host.

    Attributes:
        tree: Where each patch has weight.
        members: (patches, k): each patch's samples.
        degrees: (patches,): the degree of its tail, which is `degree` or more.
        centres: (patches, n): the centre of its frame.
        units: (patches,): the unit of its frame.
        radial: (patches, k, s): the kernels' coefficients.
        tail: (patches, q, s): the monomials' coefficients, filled up with zeros to the highest degree.
    """

    kind = "patches"

    tree: Tree
    members: np.ndarray
    degrees: np.ndarray
    centres: np.ndarray
    units: np.ndarray
    radial: np.ndarray
    tail: np.ndarray

    @cached_property
    def _cover(self) -> Cover:
        return Cover(self.tree)

    @cached_property
    def _on_backend(self) -> list[Array]:
        arrays = self.samples.points, self.centres[:, None, :], self.units[:, None, None], self.radial, self.tail
        return [self.backend.asarray(array, "float64") for array in arrays]

    def in_metric(self, rows: Array, order: int) -> Array:
        backend, size, degree = self.backend, self.members.shape[1], int(self.degrees.max())
        all_points, *by_patch = self._on_backend

        def local(patches: np.ndarray, at: Array) -> list[Array]:
            centre, unit, radial, tail = (backend.take_rows(array, patches) for array in by_patch)
            points = backend.take_rows(all_points, self.members[patches].reshape(-1))
            points = backend.xp.reshape(points, (len(patches), size, -1))
            basis = Basis(points, self.kernel, degree, backend, Frame(centre, unit))
            return [basis.derivative(at, Coefficients(radial, tail), each) for each in range(order + 1)]

        job = Job(local, order, size * (self.n_inputs if order == 2 else 1), 8 * size)
        return blended(job, rows, self._cover, backend)

    def _variance(self, rows: Array) -> Array:
        # Each call factorises its patches again: keeping the factors would take a hundred times the spline's memory.
        def local(patches: np.ndarray, at: Array) -> list[Array]:
            points, _, smoothing = self.samples.stacked(self.members[patches], self.backend)
            system = process_of(Basis(points, self.kernel, self.degree, self.backend), smoothing)
            return [system.variance(at)[..., None]]

        size = self.members.shape[1]
        return blended(Job(local, 0, size // 2, size * size // 2), rows, self._cover, self.backend)[:, 0]

    def _left_out(self, patches: np.ndarray) -> tuple[LeftOut, np.ndarray, np.ndarray]:
        """The errors of the samples that those patches reach, with each one's number and its patch's weight."""
        stacks = _Stacks(self.samples, self.members, self.kernel, self.backend)
        residuals, variances = map(np.concat, stacks.map(left_out_on_host, patches, self.degrees[patches]))
        rows = self.members[patches].reshape(-1)
        pairs = Pairs(rows, np.repeat(patches, self.members.shape[1]))
        weights = self._cover.weights(self.samples.points, pairs, 0)[0]
        kept = weights > 0
        return LeftOut(residuals[kept], variances[kept], self.samples.smoothing[rows[kept]]), rows[kept], weights[kept]

    def leave_one_out(self) -> tuple[Array, Array]:
        count = len(self.samples.points)
        sums, totals = np.zeros((count, self.n_outputs + 1)), np.zeros(count)
        for span in spans(len(self.members), 4096):
            errors, rows, weights = self._left_out(np.arange(span.start, span.stop))
            np.add.at(sums, rows, weights[:, None] * np.c_[errors.residuals, errors.variances])
            np.add.at(totals, rows, weights)
        means = sums / totals[:, None]
        return self.backend.asarray(means[:, :-1], "float64"), self.backend.asarray(means[:, -1], "float64")

    def _some_left_out(self) -> LeftOut:
        patches = np.random.default_rng(0).permutation(len(self.members))[:_CALIBRATED_PATCHES]
        errors, _, weights = self._left_out(patches)
        return LeftOut(*(array[weights > 0.5**self.n_inputs] for array in errors))

    def _solution(self) -> dict[str, np.ndarray]:
        names = "members", "degrees", "centres", "units", "radial", "tail"
        return self.tree._asdict() | {name: getattr(self, name) for name in names}


def solve_patches(
    samples: Samples, metric: np.ndarray, kernel: RadialKernel, degree: int, backend: Backend, *, enrich: bool
) -> PatchSpline:
    """The spline for samples that have no repeats. With `enrich`, patches may take a tail of higher degree."""
    n_inputs = samples.points.shape[1]
    degree = max(degree, kernel.least_degree)  # a patch's equations may be singular below that
    sizes = SMOOTHED_PATCH_SIZES if samples.smoothing.any() else PATCH_SIZES
    parts = partition(samples.points, *sizes[n_inputs])
    stacks = _Stacks(samples, parts.members, kernel, backend)
    spread = spread_of(samples.values)
    degrees = np.where(parts.filled, _filled_degree(stacks, parts, degree, spread) if enrich else degree, degree)
    monomials = tail_size(n_inputs, int(degrees.max()))

    def solve(basis: Basis, smoothing: Array, values: Array) -> tuple[np.ndarray, ...]:
        solution = solve_closely(basis, smoothing, values, backend.asarray(spread, "float64"))
        centre, unit, radial, tail, residuals = map(backend.to_host, (*basis.frame, *solution))
        tail = np.pad(tail, [(0, 0), (0, monomials - tail.shape[1]), (0, 0)])
        return centre[:, 0], unit[:, 0, 0], radial, tail, np.abs(residuals).max(axis=2)

    centres, units, radial, tail, misses = stacks.map(solve, np.arange(len(degrees)), degrees)
    common = samples, metric, kernel, degree, float(misses[parts.reached].max()), Noise.of_unmerged(samples), backend
    return PatchSpline(*common, parts.tree, parts.members, degrees, centres, units, radial, tail)


def _filled_degree(stacks: _Stacks, parts: Partition, degree: int, spread: np.ndarray) -> int:
    """The tail's degree for filled boxes: the richest if it clearly lowers the leave-one-out error on a few of them.

    On smooth data it makes up for the points that a patch lacks, and it is far better at the edge of the data.
    """
    richest = RICHEST_DEGREES[stacks.samples.points.shape[1]]
    trial = np.random.default_rng(0).permutation(np.flatnonzero(parts.filled))[:_TRIAL_PATCHES]
    if len(trial) == 0 or degree >= richest:
        return degree

    def errors(tried: int) -> np.ndarray:
        residuals, _ = stacks.map(left_out_on_host, trial, np.full(len(trial), tried))
        return np.sum((residuals / spread) ** 2, axis=(1, 2))

    return richest if np.median(errors(richest) / (errors(degree) + 1e-300)) < _RICHER_ERROR else degree
