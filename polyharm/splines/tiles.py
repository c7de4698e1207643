"""Evaluates patches at rows: each patch's rows form a tile, and tiles of a size are worked on together."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend, home_of, spans
from .blending import blend
from .grids import compact_order, places_in
from .tree import Cover, Pairs


class Job(NamedTuple):
    """What to blend, for one group of patches.

    Attributes:
        local: Takes numbers (c,) within the group and rows (c, r, n). Gives values (c, r, s), then derivatives.
        patches: The number of patches in the group.
        row_elements: The memory that `local` works in, for each row.
        patch_elements: Likewise for each patch.
        shared: Takes rows (r, n), and gives values (r, s), then derivatives, that are added to those of every patch.
    """

    local: Callable[[np.ndarray, Array], list[Array]]
    patches: int
    row_elements: int
    patch_elements: int
    shared: Callable[[Array], list[Array]] | None = None


class _Tiles(NamedTuple):
    """A job's patches (c,), the pairs (c, r) that each is evaluated at, and which of those are not padding."""

    job: Job
    patches: np.ndarray
    pairs: np.ndarray
    real: np.ndarray


def blended(jobs: list[Job], rows: Array, order: int, cover: Cover, backend: Backend) -> Array:
    """The blend's derivative of that `order` at rows (r, n). A copy of them goes to the host, where the tree is."""
    # A row that isn't finite goes to any patch, where it gives a result that isn't finite either.
    host = np.nan_to_num(backend.to_host(rows), nan=0.0, posinf=0.0, neginf=0.0)
    slabs = spans(len(host), backend.chunk_elements // 4)  # each meets only some of the patches
    if len(slabs) == 1:
        return _blended_slab(jobs, rows, host, order, cover, backend)

    ranked = compact_order(host, len(slabs))

    def slab(span: slice) -> Array:
        chosen = ranked[span]
        return _blended_slab(jobs, backend.take_rows(rows, chosen), host.take(chosen, axis=0), order, cover, backend)

    return backend.take_rows(backend.join_rows(slab, slabs, cost=10.0 * backend.chunk_elements), places_in(ranked))


def in_compact_order(function: Callable[[Array], Array], rows: Array, backend: Backend) -> Array:
    """``function(rows)``, for a function that works through finite rows (r, n) in chunks, on the host or the backend.

    It is given them in an order in which each chunk lies close together. A chunk then meets few patches, and each
    patch is gathered, or factorised, for a few chunks and not for all.
    """
    home = home_of(rows)
    with home.scope():
        order = compact_order(home.to_host(rows), 1 + rows.shape[0] // 1024)
        ordered = home.take_rows(rows, order)
    results = function(ordered)
    with backend.scope():
        return backend.take_rows(results, places_in(order))


def _blended_slab(jobs: list[Job], rows: Array, host: np.ndarray, order: int, cover: Cover, backend: Backend) -> Array:
    xp = backend.xp
    pairs = cover.pairs(host)

    def evaluate(tiles: _Tiles) -> list[Array]:
        tiled = backend.take_rows(rows, pairs.rows[tiles.pairs.reshape(-1)])
        results = tiles.job.local(tiles.patches, xp.reshape(tiled, (*tiles.pairs.shape, -1)))
        return [xp.reshape(result, (-1, *result.shape[2:])) for result in results]

    most = backend.chunk_elements // 2
    batches = list(_batches(pairs.patches, jobs, most))
    results = backend.map(evaluate, batches, cost=10.0 * most)
    slots = _slots(batches, len(pairs.rows))
    parts = [backend.take_rows(xp.concat(part, axis=0), slots) for part in zip(*results, strict=True)]
    return blend(
        _with_shared(parts, jobs, pairs, rows, backend), cover.weights(host, pairs, order), pairs.rows, backend
    )


def _with_shared(parts: list[Array], jobs: list[Job], pairs: Pairs, rows: Array, backend: Backend) -> list[Array]:
    """Adds what a job's patches share to their pairs' parts. It is evaluated once for each row, not for each pair."""
    bounds = np.searchsorted(pairs.patches, np.cumsum([0, *(job.patches for job in jobs)])).tolist()
    for job, (begin, end) in zip(jobs, pairwise(bounds), strict=True):
        if job.shared is None or begin == end:
            continue
        needed, places = np.unique(pairs.rows[begin:end], return_inverse=True)
        pieces = spans(len(needed), max(1, backend.chunk_elements // (8 * job.row_elements)))
        chunks = [backend.take_rows(rows, needed[piece]) for piece in pieces]
        results = backend.map(job.shared, chunks, cost=5.0 * backend.chunk_elements)
        own = (slice(begin, end), ...)
        added = (backend.take_rows(backend.xp.concat(result, axis=0), places) for result in zip(*results, strict=True))
        parts = [backend.assign(part, own, part[own] + more) for part, more in zip(parts, added, strict=True)]
    return parts


def _batches(patches: np.ndarray, jobs: list[Job], most: int) -> Iterator[_Tiles]:
    """Batches of about `most` elements, for the pairs' sorted `patches`."""
    first = 0
    for job in jobs:
        begin, end = np.searchsorted(patches, [first, first + job.patches])
        if end > begin:
            yield from _job_batches(patches[begin:end] - first, int(begin), job, most)
        first += job.patches


def _job_batches(patches: np.ndarray, first_pair: int, job: Job, most: int) -> Iterator[_Tiles]:
    """Tiles with about as many rows go together, so that little is padding."""
    widest = max(1, most // job.row_elements)
    changes = np.flatnonzero(np.diff(patches, prepend=-1))
    rank_in_patch = np.arange(len(patches)) - np.repeat(changes, np.diff(changes, append=len(patches)))
    starts = np.flatnonzero(rank_in_patch % widest == 0)
    widths = np.diff(starts, append=len(patches))
    by_width = np.argsort(-widths, kind="stable")
    starts, widths = starts[by_width], widths[by_width]
    done = 0
    while done < len(starts):
        width = int(widths[done])
        batch = slice(done, done + max(1, most // (width * job.row_elements + job.patch_elements)))
        real = np.arange(width) < widths[batch, None]
        yield _Tiles(job, patches[starts[batch]], first_pair + starts[batch, None] + real * np.arange(width), real)
        done = batch.stop


def _slots(batches: list[_Tiles], count: int) -> np.ndarray:
    """(p,): where each pair's result lies, when the batches' results are laid end to end."""
    real = np.concat([tiles.real.reshape(-1) for tiles in batches])
    slots = np.empty(count, dtype=np.int64)
    slots[np.concat([tiles.pairs.reshape(-1) for tiles in batches])[real]] = np.flatnonzero(real)
    return slots
