"""JᵀJ, formed in whichever of two ways is less work."""

from collections.abc import Sequence
from itertools import product as all_pairs

from ...backends import Array, ceil_div, spans
from ...model.walk import Factors
from .block import Block, add_up

# J is written out for this many times `Backend.tile_rows` at once.
WRITTEN_OUT_TILES = 4


def passes_over_values(n_terms: int, equations_per_row: int) -> int:
    """About how many times P² operations a row adds to JᵀJ, for P values."""
    return min(n_terms**2, equations_per_row)


def primal_gram(blocks: Sequence[Block]) -> Array:
    """The sum of the blocks' JᵀJ, (copies, P, P)."""
    shares_bases = [len(block.terms) ** 2 < block.equations_per_row for block in blocks]
    by_factors = [block for block, shares in zip(blocks, shares_bases, strict=True) if shares]
    written_out = [block for block, shares in zip(blocks, shares_bases, strict=True) if not shares]
    grams = []
    if by_factors:
        grams.append(_from_factors(by_factors))
    if written_out:
        grams.append(_from_written_out(written_out))
    return add_up(grams)


def _tiles(blocks: Sequence[Block], most_rows: int) -> list[Block]:
    return [block.cut(rows) for block in blocks for rows in spans(block.n_rows, most_rows)]


def _from_written_out(blocks: Sequence[Block]) -> Array:
    """Write J out, a few rows at a time, and multiply it by itself."""
    backend, per_row = blocks[0].backend, blocks[0].equations_per_row
    xp = backend.xp

    def gram(tile: Block) -> Array:
        by_package = [add_up(map(outer_products, of_package)) for of_package in zip(*tile.terms, strict=True)]
        jacobian = xp.concat(by_package, axis=-2).mT
        stacked = backend.inner(jacobian, jacobian)
        return stacked if per_row == 1 else xp.sum(stacked, axis=0, keepdims=True)

    def outer_products(factors: Factors) -> Array:
        products = factors.sensitivity[..., None, :] * factors.basis[..., None, :, :]
        return xp.reshape(products, (products.shape[0], -1, products.shape[-1]))

    tiles = _tiles(blocks, WRITTEN_OUT_TILES * backend.tile_rows // per_row or 1)
    # Each partial sum is as large as the result, so only two threads work on it.
    halves = spans(len(tiles), ceil_div(len(tiles), 2))
    sizes = [g.shape[-2] * h.shape[-2] for h, g in tiles[0].terms[0]]
    cost = tiles[0].n_equations * sum(sizes) ** 2 / len(sizes)
    return add_up(backend.map(lambda half: add_up(map(gram, tiles[half])), halves, cost=cost))


def _from_factors(blocks: Sequence[Block]) -> Array:
    """Sum over a row's equations before their shared bases come in, so that they cost as much as one equation.

    Between two packages, JᵀJ[(t, p), (u, q)] = Σ_rows (Σ_equations g_t g_u) (h_p h_q), which is one matrix product.
    """
    backend = blocks[0].backend
    xp = backend.xp
    tiles = _tiles(blocks, 2 * backend.tile_rows)
    shapes = [(g.shape[-2], h.shape[-2]) for h, g in tiles[0].terms[0]]
    last = len(shapes) - 1

    def summed_over_rows(a: Factors, b: Factors, *, diagonal: bool) -> Array:
        n_rows = a.sensitivity.shape[-1]
        if diagonal:
            of_sensitivities = xp.sum(a.sensitivity * b.sensitivity, axis=0).mT
        else:
            of_sensitivities = xp.permute_dims(a.sensitivity, (2, 1, 0)) @ xp.permute_dims(b.sensitivity, (2, 0, 1))
        of_bases = a.basis[..., :, None, :] * b.basis[..., None, :, :]
        return xp.reshape(of_bases, (-1, n_rows)) @ xp.reshape(of_sensitivities, (n_rows, -1))

    def between(packages: tuple[int, int]) -> Array:
        left, right = packages
        (n_left, k_left), (n_right, k_right) = shapes[left], shapes[right]
        # In the last package each equation moves one output's values, so only entries with t = u are not 0.
        diagonal = left == right == last
        term_pairs = (pair for tile in tiles for pair in all_pairs(tile.terms, tile.terms))
        total = add_up(summed_over_rows(a[left], b[right], diagonal=diagonal) for a, b in term_pairs)
        if diagonal:
            total = total[:, :, None] * xp.eye(n_left, dtype=total.dtype, device=backend.device)
        by_value = xp.permute_dims(xp.reshape(total, (k_left, k_right, n_left, n_right)), (2, 0, 3, 1))
        return xp.reshape(by_value, (n_left * k_left, n_right * k_right))

    positions = range(len(shapes))
    pairs = [(left, right) for left in positions for right in range(left + 1)]
    cost = tiles[0].n_rows * max(n * k for n, k in shapes) ** 2 / 2
    lower = dict(zip(pairs, backend.map(between, pairs, cost=cost), strict=True))
    bands = []
    for left in positions:
        band = [lower[left, right] if right <= left else lower[right, left].mT for right in positions]
        bands.append(xp.concat(band, axis=1))
    return xp.concat(bands, axis=0)[None, ...]
