"""The Jacobian of a batch's equations by the values, held in factors."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ...backends import Array, Backend, ceil_div, spans
from ...model.chunking import ELEMENT_COST
from ...model.walk import Factors
from ..processes import ALONE, Processes
from .block import Block
from .primal_gram import primal_gram

# Partial sums of Jᵀv are as large as the model, so there are at most this many.
MOST_PARTIAL_SUMS = 8


class _Tile(NamedTuple):
    """A block, and the place of its equations among the problem's."""

    span: slice
    block: Block


class LinearProblem:
    """J, with N equations and P values, for each of c independent copies.

    A vector over equations is (c, 1, N). A vector over values is a list of (c, n_out, k), one for each package.

    Args:
        blocks: J for consecutive runs of rows.
        processes: Those that share the batch, each with its own rows.

    Attributes:
        shapes: (n_out, k) of each package.
    """

    def __init__(self, backend: Backend, blocks: Sequence[Block], processes: Processes) -> None:
        self.backend = backend
        self.blocks = blocks
        self.processes = processes
        self.copies = blocks[0].copies
        self._spans = _end_to_end(block.n_equations for block in blocks)
        self.n_equations = self._spans[-1].stop
        self._first_gram: Array | None = None
        self.shapes = [(g.shape[-2], h.shape[-2]) for h, g in blocks[0].terms[0]]
        # The typical cost of a library call in Jv or Jᵀv.
        per_row = sum(n * k + ELEMENT_COST * (n + k) / 2 for n, k in self.shapes) / len(self.shapes)
        self._product_cost = self.copies * blocks[0].n_rows * per_row / 2

    # Parts of the problem

    def select(self, copies: slice) -> "LinearProblem":
        """The problem of some copies alone."""
        if copies.stop - copies.start == self.copies:
            return self
        part = self._mapped(lambda factor: factor if factor.ndim == 2 else factor[copies, ...])
        part._first_gram = self._first_gram
        return part

    def in_float64(self) -> "LinearProblem":
        """The same problem, for when float32 can't reach the tolerance."""
        return self._mapped(lambda factor: self.backend.asarray(factor, "float64"))

    def _mapped(self, function: Callable[[Array], Array]) -> "LinearProblem":
        return LinearProblem(self.backend, [block.mapped(function) for block in self.blocks], self.processes)

    def head(self, most_equations: int) -> "LinearProblem":
        """The problem of the first few rows alone, and at least one."""
        first = self.blocks[0]
        n_rows = min(first.n_rows, max(1, most_equations // first.equations_per_row))
        return LinearProblem(self.backend, [first.cut(slice(0, n_rows))], self.processes)

    def pooled(self, most_equations: int) -> "LinearProblem":
        """A few rows that all processes share. Their factors are the means of each process's first rows'."""
        head = self.head(most_equations)
        backend, xp, processes = self.backend, self.backend.xp, self.processes
        if processes.size == 1:
            return head
        block = head.blocks[0]
        n_rows = max(processes.counts(block.n_rows))
        arrays = [array for factors in block.terms[0] for array in factors]

        # One exchange serves all the factors. A process with fewer rows repeats its own.
        stacked = xp.concat([xp.reshape(array, (-1, block.n_rows)) for array in arrays], axis=0)
        stacked = processes.sum(backend.take_columns(stacked, np.arange(n_rows) % block.n_rows)) / processes.size
        places = _end_to_end(math.prod(array.shape[:-1]) for array in arrays)
        means = [
            xp.reshape(stacked[place, :], (*array.shape[:-1], n_rows))
            for place, array in zip(places, arrays, strict=True)
        ]
        term = [Factors(h, g) for h, g in zip(means[::2], means[1::2], strict=True)]
        return LinearProblem(backend, [Block(backend, [term], block.equations_per_row)], ALONE)

    # Products with vectors

    def dot(self, a: Array, b: Array) -> Array:
        """The inner product (c, 1, 1) of two vectors over equations."""
        return self.processes.sum(a @ b.mT)

    def apply(self, changes: Sequence[Array]) -> Array:
        """J ΔY, the left side of (21)."""
        return self._over_equations(lambda block: block.apply(changes))

    def diagonal(self) -> Array:
        """The diagonal of J Jᵀ."""
        return self._over_equations(Block.diagonal)

    def _over_equations(self, of_block: Callable[[Block], Array]) -> Array:
        parts = self.backend.map(of_block, self.blocks, cost=self._product_cost)
        return parts[0] if len(parts) == 1 else self.backend.xp.concat(parts, axis=-1)

    def apply_transposed(self, vector: Array) -> list[Array]:
        """Jᵀ v (25), (31)."""

        def partial_sum(run: slice) -> list[Array]:
            placed = zip(self._spans[run], self.blocks[run], strict=True)
            return _add_by_package(block.apply_transposed(vector[..., span]) for span, block in placed)

        runs = spans(len(self.blocks), ceil_div(len(self.blocks), MOST_PARTIAL_SUMS))
        changes = _add_by_package(self.backend.map(partial_sum, runs, cost=self._product_cost))
        if self.processes.size == 1:
            return changes
        return self.unflatten(self.processes.sum(self.flatten(changes)))

    def flatten(self, changes: Sequence[Array]) -> Array:
        """A vector over values as (c, P, 1)."""
        xp = self.backend.xp
        return xp.concat([xp.reshape(change, (self.copies, -1, 1)) for change in changes], axis=1)

    def unflatten(self, flat: Array) -> list[Array]:
        """The inverse of `flatten`."""
        places = _end_to_end(n * k for n, k in self.shapes)
        return [
            self.backend.xp.reshape(flat[:, place, :], (self.copies, *shape))
            for place, shape in zip(places, self.shapes, strict=True)
        ]

    # Matrices

    def primal_gram(self) -> Array:
        """JᵀJ, (c, P, P)."""
        return self.processes.sum(primal_gram(self.blocks))

    def dual_gram(self) -> Array:
        """J Jᵀ (29), (c, N, N)."""

        def between(left: _Tile, right: _Tile) -> Array:
            first_gram = None if self._first_gram is None else self._first_gram[left.span, right.span]
            return left.block.gram_with(right.block, first_gram)

        return self._symmetric(between, (self.copies,))

    def share_first_gram(self) -> None:
        """Form the first package's H Hᵀ now, of each block's first term, once for all copies to be selected."""

        def between(left: _Tile, right: _Tile) -> Array:
            return self.backend.inner(left.block.terms[0][0].basis, right.block.terms[0][0].basis)

        self._first_gram = self._symmetric(between, ())

    def gram_with(self, other: "LinearProblem") -> Array:
        """J J_otherᵀ, (c, N, N_other)."""
        backend, join = self.backend, self.backend.xp.concat

        def columns(right: _Tile) -> Array:
            return join([left.gram_with(right.block) for left in self.blocks], axis=-2)

        return join(backend.map(columns, other._tiles(4 * backend.tile_rows), cost=other._product_cost), axis=-1)

    def _tiles(self, most_equations: int) -> list[_Tile]:
        """The blocks, cut to about `most_equations`."""
        most_rows = max(1, most_equations // self.blocks[0].equations_per_row)
        pieces = [block.cut(rows) for block in self.blocks for rows in spans(block.n_rows, most_rows)]
        return list(map(_Tile, _end_to_end(piece.n_equations for piece in pieces), pieces))

    def _symmetric(self, between: Callable[[_Tile, _Tile], Array], stack: tuple[int, ...]) -> Array:
        """Assemble symmetric matrices (*stack, N, N) from their lower tiles, each finished while it is in cache."""
        backend = self.backend
        tiles = self._tiles(backend.tile_rows)
        if len(tiles) == 1:
            return between(tiles[0], tiles[0])
        dtype = self.blocks[0].terms[0][0].sensitivity.dtype
        matrix = backend.xp.empty((*stack, self.n_equations, self.n_equations), dtype=dtype, device=backend.device)

        def fill(pair: tuple[_Tile, _Tile]) -> None:
            nonlocal matrix
            left, right = pair
            entries = between(left, right)
            matrix = backend.assign(matrix, (..., left.span, right.span), entries)
            if left is not right:
                matrix = backend.assign(matrix, (..., right.span, left.span), entries.mT)

        depth = sum(n + k for n, k in self.shapes) / len(self.shapes)
        lower = [(left, right) for position, left in enumerate(tiles) for right in tiles[: position + 1]]
        backend.map(fill, lower, cost=tiles[0].block.n_equations ** 2 * depth / 2)
        return matrix


def _end_to_end(lengths: Iterable[int]) -> list[slice]:
    """The slices of consecutive runs with these lengths."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


def _add_by_package(vectors: Iterable[Iterable[Array]]) -> list[Array]:
    """The sum of new vectors over values, formed in the first."""
    remaining = iter(vectors)
    totals = list(next(remaining))
    for vector in remaining:
        for position, change in enumerate(vector):
            totals[position] += change
    return totals
