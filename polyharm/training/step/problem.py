"""The Jacobian of a batch's outputs by the values, held in factors."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ...backends import Array, Backend, spans
from ...model.chunking import ELEMENT_COST
from ..processes import ALONE, Processes

#: For some rows, each package's basis Hᵀ (copies, k, rows) and sensitivity Gᵀ (copies, n_out, rows).
#: The first basis is (k, rows), because the copies share it.
Block = Sequence[tuple[Array, Array]]

# Partial sums of Jᵀv are as large as the model, so there are at most this many.
MOST_PARTIAL_SUMS = 8


class LinearProblem:
    """J[i, (τ, t, p)] = g_it h_ip (19), for each of c independent copies.

    A vector over rows is (c, 1, r). A vector over values is a list of (c, n_out, k), one for each package.

    Args:
        blocks: The factors, for consecutive runs of rows.
        processes: Those that share the batch, each with its own rows.
    """

    def __init__(self, backend: Backend, blocks: Sequence[Block], processes: Processes) -> None:
        self.backend, self.blocks, self.processes = backend, blocks, processes
        edges = list(accumulate((block[0][1].shape[-1] for block in blocks), initial=0))
        self._spans = [slice(*pair) for pair in pairwise(edges)]
        self.n_rows = edges[-1]
        self.copies = blocks[0][0][1].shape[0]
        self._shared_gram: Array | None = None

    def dot(self, a: Array, b: Array) -> Array:
        """The inner product (c, 1, 1) of two vectors over rows."""
        return self.processes.sum(a @ b.mT)

    @cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        return [(g.shape[-2], h.shape[-2]) for h, g in self.blocks[0]]

    @cached_property
    def _product_cost(self) -> float:
        """The typical cost of a library call in Jv or Jᵀv."""
        per_row = sum(n * k + ELEMENT_COST * (n + k) / 2 for n, k in self._shapes) / len(self._shapes)
        return self.copies * self._spans[0].stop * per_row / 2

    def select(self, copies: slice) -> "LinearProblem":
        """The problem of some copies alone."""
        if copies.stop - copies.start == self.copies:
            return self
        blocks = [[(h if h.ndim == 2 else h[copies, ...], g[copies, ...]) for h, g in block] for block in self.blocks]
        part = LinearProblem(self.backend, blocks, self.processes)
        part._shared_gram = self._shared_gram
        return part

    def head(self, most_rows: int) -> "LinearProblem":
        """The problem of the first few rows alone."""
        rows = slice(0, min(most_rows, self._spans[0].stop))
        return LinearProblem(self.backend, [[(h[..., rows], g[..., rows]) for h, g in self.blocks[0]]], self.processes)

    def pooled(self, most_rows: int) -> "LinearProblem":
        """A few rows that all processes share. Their factors are the means of each process's first rows'."""
        head, backend, processes = self.head(most_rows), self.backend, self.processes
        if processes.size == 1:
            return head
        xp, n_rows = backend.xp, max(processes.counts(head.n_rows))
        factors = [factor for pair in head.blocks[0] for factor in pair]
        stacked = xp.concat([xp.reshape(factor, (-1, head.n_rows)) for factor in factors], axis=0)
        means = processes.sum(backend.take_columns(stacked, np.arange(n_rows) % head.n_rows)) / processes.size
        edges = pairwise(accumulate((math.prod(factor.shape[:-1]) for factor in factors), initial=0))
        parts = [xp.reshape(means[slice(*e), :], (*f.shape[:-1], n_rows)) for e, f in zip(edges, factors, strict=True)]
        return LinearProblem(backend, [list(zip(parts[::2], parts[1::2], strict=True))], ALONE)

    def in_float64(self) -> "LinearProblem":
        """The same problem, for when float32 can't reach the tolerance."""
        cast = self.backend.asarray
        blocks = [[(cast(h, "float64"), cast(g, "float64")) for h, g in block] for block in self.blocks]
        return LinearProblem(self.backend, blocks, self.processes)

    def _over_rows(self, terms: Callable[[Block], Iterable[Array]]) -> Array:
        def block_sum(block: Block) -> Array:
            first, *rest = terms(block)
            return sum(rest, first)

        parts = self.backend.map(block_sum, self.blocks, cost=self._product_cost)
        return parts[0] if len(parts) == 1 else self.backend.xp.concat(parts, axis=-1)

    def apply(self, changes: Sequence[Array]) -> Array:
        """J ΔY, the left side of (21)."""
        product, sums = self.backend.product, self.backend.column_sums
        return self._over_rows(
            lambda block: (sums(product(change, h) * g) for change, (h, g) in zip(changes, block, strict=True))
        )

    def diagonal(self) -> Array:
        """The diagonal of J Jᵀ."""
        sums = self.backend.column_sums
        return self._over_rows(lambda block: (sums(h * h) * sums(g * g) for h, g in block))

    def apply_transposed(self, vector: Array) -> list[Array]:
        """Jᵀ v (25), (31)."""
        product = self.backend.product

        def products(position: int) -> Iterable[Array]:
            part = vector[..., self._spans[position]]
            return (product(g * part, h.mT) for h, g in self.blocks[position])

        def partial_sum(run: slice) -> list[Array]:
            return _add_up(map(products, range(run.start, run.stop)))

        runs = spans(len(self.blocks), -(-len(self.blocks) // MOST_PARTIAL_SUMS))
        changes = _add_up(self.backend.map(partial_sum, runs, cost=self._product_cost))
        return changes if self.processes.size == 1 else self.unflatten(self.processes.sum(self.flatten(changes)))

    def flatten(self, changes: Sequence[Array]) -> Array:
        """A vector over values as (c, parameters, 1)."""
        xp = self.backend.xp
        return xp.concat([xp.reshape(change, (self.copies, -1, 1)) for change in changes], axis=1)

    def unflatten(self, flat: Array) -> list[Array]:
        """The inverse of `flatten`."""
        edges = pairwise(accumulate((n * k for n, k in self._shapes), initial=0))
        return [
            self.backend.xp.reshape(flat[:, start:stop, :], (self.copies, *shape))
            for (start, stop), shape in zip(edges, self._shapes, strict=True)
        ]

    def share_first_gram(self) -> None:
        """Form H₁H₁ᵀ now, once for all the copies that will be selected."""
        inner = self.backend.inner
        self._shared_gram = self._symmetric(lambda a, b, _: inner(a[0][0], b[0][0]), ())

    def dual_gram(self) -> Array:
        """J Jᵀ (29), of shape (c, r, r)."""
        shared = self._shared_gram
        return self._symmetric(
            lambda a, b, index: self._gram_tile(a, b, None if shared is None else shared[index]), (self.copies,)
        )

    def gram_with(self, other: "LinearProblem") -> Array:
        """J J_otherᵀ, of shape (c, r, r_other)."""
        backend, join = self.backend, self.backend.xp.concat

        def columns(right: Block) -> Array:
            return join([self._gram_tile(left, right) for left in self.blocks], axis=-2)

        tiles = [block for _, block in other._tiles(4 * backend.tile_rows)]
        return join(backend.map(columns, tiles, cost=other._product_cost), axis=-1)

    def _gram_tile(self, left: Block, right: Block, first_gram: Array | None = None) -> Array:
        """Σ (H Hᵀ) ∘ (G Gᵀ) between two runs of rows."""
        inner = self.backend.inner
        total = inner(left[0][1], right[0][1])
        total *= inner(left[0][0], right[0][0]) if first_gram is None else first_gram
        for (h, g), (other_h, other_g) in zip(left[1:], right[1:], strict=True):
            if g.shape[-2] == 1:
                total += inner(h * g, other_h * other_g)
            else:
                total = self.backend.add_product(total, inner(h, other_h), inner(g, other_g))
        return total

    def _tiles(self, most_rows: int) -> list[tuple[slice, Block]]:
        """The blocks, cut to at most `most_rows`, each with its place in the batch."""
        tiles = []
        for span, block in zip(self._spans, self.blocks, strict=True):
            cuts = spans(span.stop - span.start, most_rows)
            for cut in cuts:
                factors = block if len(cuts) == 1 else [(h[..., cut], g[..., cut]) for h, g in block]
                tiles.append((slice(span.start + cut.start, span.start + cut.stop), factors))
        return tiles

    def _symmetric(self, tile: Callable[[Block, Block, tuple[slice, slice]], Array], stack: tuple[int, ...]) -> Array:
        """Assemble a symmetric matrix from its lower tiles, each finished while it is in cache."""
        backend, tiles = self.backend, self._tiles(self.backend.tile_rows)
        if len(tiles) == 1:
            span, block = tiles[0]
            return tile(block, block, (span, span))
        dtype = self.blocks[0][0][1].dtype
        matrix = backend.xp.empty((*stack, self.n_rows, self.n_rows), dtype=dtype, device=backend.device)

        def fill(pair: tuple[int, int]) -> None:
            nonlocal matrix
            (rows, left), (columns, right) = tiles[pair[0]], tiles[pair[1]]
            value = tile(left, right, (rows, columns))
            matrix = backend.assign(matrix, (..., rows, columns), value)
            if rows != columns:
                matrix = backend.assign(matrix, (..., columns, rows), value.mT)

        depth = sum(n + k for n, k in self._shapes) / len(self._shapes)
        pairs = [(i, j) for i in range(len(tiles)) for j in range(i + 1)]
        backend.map(fill, pairs, cost=tiles[0][0].stop ** 2 * depth / 2)
        return matrix

    def primal_gram(self) -> Array:
        """JᵀJ, of shape (c, parameters, parameters). J is written out for a few rows at a time."""
        xp = self.backend.xp

        def gram(block: Block) -> list[Array]:
            rows = block[0][1].shape[-1]
            products = [xp.reshape(g[..., None, :] * h[..., None, :, :], (self.copies, -1, rows)) for h, g in block]
            jacobian = xp.concat(products, axis=-2).mT
            return [self.backend.inner(jacobian, jacobian)]

        def half_sum(run: slice) -> list[Array]:
            return _add_up(gram(block) for _, block in tiles[run])

        tiles = self._tiles(4 * self.backend.tile_rows)
        halves = spans(len(tiles), -(-len(tiles) // 2))
        cost = tiles[0][0].stop * sum(n * k for n, k in self._shapes) ** 2 / len(self._shapes)
        return self.processes.sum(_add_up(self.backend.map(half_sum, halves, cost=cost))[0])


def _add_up(vectors: Iterable[Iterable[Array]]) -> list[Array]:
    """Sum lists of arrays, item by item, into the first."""
    remaining = iter(vectors)
    totals = list(next(remaining))
    for vector in remaining:
        for i, term in enumerate(vector):
            totals[i] += term
    return totals
