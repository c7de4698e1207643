"""A spline for any number of points: small exact splines on overlapping patches, blended smoothly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..backends import Array, Backend, get_backend, spans
from .basis import Basis, Coefficients, Frame
from .coarse import coarse_spline
from .deviation import LeftOut, Noise, left_out_on_host
from .grids import point_scales
from .groups import PatchGroup, Stacks, fill_their_boxes
from .kernels import RadialKernel
from .padded import blended_in_place
from .partition import SIZES, SMOOTHED_SIZES, partition
from .samples import Samples
from .solving import spread_of
from .spline import Spline
from .system import process_of
from .tiles import Job, blended
from .tree import Cover, Pairs, Tree

#: Patches whose members are looked at together on the host. It bounds the memory.
_HOST_PATCHES = 64
#: The smoothing, beside the kernel's size across a sparse box, that its patch gives to points beyond its weight.
_BLUR = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class PatchSpline(Spline):
    """Patches blended by weights that sum to 1 and have two continuous derivatives.

    Attributes:
        tree: Where each patch has weight.
        groups: The patches, which are numbered through one group after another. Their degrees are `degree` or more.
        coarse: A spline through a few of the points, or None. The last group's patches are added to it.
    """

    kind = "patches"

    tree: Tree
    groups: tuple[PatchGroup, ...]
    coarse: PatchGroup | None = None

    @cached_property
    def _cover(self) -> Cover:
        return Cover(self.tree)

    @cached_property
    def _points(self) -> Array:
        return self.backend.asarray(self.samples.points, "float64")

    @cached_property
    def _solutions(self) -> list[list[Array]]:
        """Each group's members, frames and coefficients, on the backend."""
        place, solutions = self.backend.asarray, []
        for group in self.groups:
            real = (place(array, "float64") for array in (group.centres, group.units, group.radial, group.tail))
            solutions.append([place(group.members, "int64"), *real])
        return solutions

    @cached_property
    def _coarse_solution(self) -> tuple[Basis, Coefficients]:
        assert self.coarse is not None
        return self.coarse.on_backend(self.samples, self.kernel, self.backend)

    def in_metric(self, rows: Array, order: int) -> Array:
        backend, all_points = self.backend, self._points

        def local(group: PatchGroup, solution: list[Array], patches: np.ndarray, at: Array) -> list[Array]:
            members, centre, unit, radial, tail = (backend.take_rows(array, patches) for array in solution)
            points = backend.take_rows(all_points, backend.xp.reshape(members, (-1,)))
            points = backend.xp.reshape(points, (*members.shape, self.n_inputs))
            basis = Basis(points, self.kernel, group.degree, backend, Frame(centre, unit))
            return [basis.derivative(at, Coefficients(radial, tail), each) for each in range(order + 1)]

        def coarse(at: Array) -> list[Array]:
            basis, coefficients = self._coarse_solution
            return [basis.derivative(at[None, ...], coefficients, each)[0, ...] for each in range(order + 1)]

        jobs = []
        for group, solution in zip(self.groups, self._solutions, strict=True):
            count, size = group.members.shape
            row_elements = size * self.n_inputs if order == 2 else size
            jobs.append(Job(partial(local, group, solution), count, row_elements, patch_elements=8 * size))
        if self.coarse is not None:
            jobs[-1] = jobs[-1]._replace(shared=coarse)
        return (blended_in_place if backend.is_traced(rows) else blended)(jobs, rows, order, self._cover, backend)

    def _variance(self, rows: Array) -> Array:
        if self.backend.is_traced(rows):
            raise ValueError(
                "This model's deviation can't be traced or exported: its spline is made of patches, which are "
                "factorised for each call. Use predict(X, return_std=True)."
            )

        # Each call factorises its patches again: keeping the factors would take a hundred times the spline's memory.
        def local(group: PatchGroup, patches: np.ndarray, at: Array) -> list[Array]:
            points, _, smoothing = self.samples.stacked(group.members[patches], self.backend)
            system = process_of(Basis(points, self.kernel, self.degree, self.backend), smoothing)
            return [system.variance(at)[..., None]]

        jobs = []
        for group in self.groups:
            count, size = group.members.shape
            jobs.append(Job(partial(local, group), count, size // 2, patch_elements=size * size // 2))
        return blended(jobs, rows, 0, self._cover, self.backend)[:, 0]

    def _left_out(self, share: float) -> Iterator[tuple[LeftOut, np.ndarray]]:
        """For a share of the patches, in pieces: their members' errors, and the patches' weights there."""
        first = 0
        for group in self.groups:
            count, size = group.members.shape
            chosen = np.flatnonzero(np.random.default_rng(0).random(count) < share)
            for span in spans(len(chosen), max(1, 4 * self.backend.chunk_elements // size**2)) if len(chosen) else []:
                members = group.members[chosen[span]]
                with self.backend.scope(own_threads=True):
                    points, values, smoothing = self.samples.stacked(members, self.backend)
                    basis = Basis(points, self.kernel, group.degree, self.backend)
                    errors = left_out_on_host(basis, smoothing, values, self.companions[members])
                residuals, variances = map(np.concat, errors)
                pairs = Pairs(members.reshape(-1), np.repeat(first + chosen[span], size))
                (weights,) = self._cover.weights(self.samples.points, pairs, 0)
                kept = weights > 0
                rows = pairs.rows[kept]
                yield LeftOut(residuals[kept], variances[kept], self.samples.smoothing[rows], rows), weights[kept]
            first += count

    def some_left_out(self, n_patches: int) -> LeftOut:
        pieces = []
        for errors, weights in self._left_out(n_patches / np.count_nonzero(self.tree.axis < 0)):
            pieces.append(errors.take(weights > 0.5**self.n_inputs))  # those inside the box
        return LeftOut(*map(np.concat, zip(*pieces, strict=True)))

    def _solution(self) -> dict[str, Any]:
        groups = [group._asdict() for group in self.groups]
        return self.tree._asdict() | {"groups": groups, "coarse": self.coarse and self.coarse._asdict()}


def solve_patches(
    samples: Samples, metric: np.ndarray, kernel: RadialKernel, degree: int, backend: Backend, *, enrich: bool
) -> PatchSpline:
    """The spline for samples that have no repeats. With `enrich`, patches may take a tail of higher degree."""
    degree = max(degree, kernel.least_degree)  # a patch's equations may be singular below that
    sizes = SMOOTHED_SIZES if samples.smoothing.any() else SIZES
    with get_backend("numpy").scope():
        scales = point_scales(samples.points)
        tree, dense, sparse = partition(samples.points, scales, *sizes[len(metric)])
    stacks, leaves = Stacks(samples, kernel, backend), tree.leaves()
    dense_leaves, sparse_leaves = leaves[: len(dense)], leaves[len(dense) :]

    dense_degree = stacks.best_degree(dense, degree) if enrich and len(dense) else degree
    rich = np.zeros(len(dense), dtype=bool)
    if dense_degree > degree:

        def filled(span: slice) -> np.ndarray:
            return fill_their_boxes(*tree.in_boxes(samples.points.take(dense[span], axis=0), dense_leaves[span]))

        rich = np.concat(backend.map(filled, spans(len(dense), _HOST_PATCHES), cost=1e6))
    tree.target[np.concat([dense_leaves[rich], dense_leaves[~rich], sparse_leaves])] = np.arange(len(leaves))
    spread = spread_of(samples.values)
    kinds = (dense[rich], dense_degree), (dense[~rich], degree)
    solved = [stacks.solve(members, tail_degree, spread) for members, tail_degree in kinds if len(members)]

    coarse, remainder = coarse_spline(stacks, scales, degree, np.unique(sparse))
    # A stray point's box is huge, and float64 can't also hold the detail of the others, which it doesn't need.
    _, reached = tree.in_boxes(samples.points[sparse], sparse_leaves)
    diagonals = np.sum((tree.high - tree.low)[sparse_leaves] ** 2, axis=1, keepdims=True)
    blur = ~reached * _BLUR * kernel.magnitude(np, diagonals)
    solved.append(stacks._replace(samples=remainder).solve(sparse, degree, spread, blur))

    groups, misses = zip(*solved, strict=True)
    noise = Noise.of_unmerged(samples)
    return PatchSpline(samples, metric, kernel, degree, max(misses), noise, backend, tree, groups, coarse)
