"""Nested grids over the points, which say how much each point adds to coarser ones, and which can be merged."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .kernels import RadialKernel
from .samples import Samples

#: A cell is merged if the kernel varies across it by less than this share of the noise in its mean.
_MERGED_VARIATION = 0.1

#: In more columns than this, a cell has too many neighbours for grids and patches to pay.
MOST_COLUMNS = 4


class Level(NamedTuple):
    """A grid's cell size, the points that had company in the grid before it, and the cell of each: 0, 1, ..."""

    size: float
    rows: np.ndarray
    cells: np.ndarray


def _levels(points: np.ndarray) -> Iterator[Level]:
    """Grids that halve until each of the distinct points (k, n) is alone. It takes no sorting."""
    columns = np.ascontiguousarray(points.T)
    columns = columns - np.median(columns[:, :: 1 + len(points) // 1000], axis=1, keepdims=True)
    rows, cells = np.arange(len(points)), np.zeros(len(points), dtype=np.int64)
    size = 2.001 * np.abs(columns).max()  # a little over, or opposite faces would share cells
    while len(rows) and size > 1e-150:
        size /= 2
        for column in columns:
            position = column * (0.5 / size)
            cells = 2 * cells + (position - np.floor(position) >= 0.5)
        counts = np.bincount(cells)
        shared = counts[cells] > 1
        cells = (np.cumsum(counts > 0) - 1)[cells]
        yield Level(size, rows, cells)
        if not shared.all():
            rows, cells, columns = rows[shared], cells[shared], np.compress(shared, columns, axis=1)


def point_scales(points: np.ndarray) -> np.ndarray:
    """(k,): for each point, the size of the largest cell that it stands for.

    One point, chosen at random, stands for each cell. So those with scales above any h cover the data evenly at h.
    """
    ranks = np.random.default_rng(0).permutation(len(points))
    scales = np.zeros(len(points))
    for size, rows, cells in _levels(points):
        first = np.full(cells.max() + 1, len(points))
        np.minimum.at(first, cells, ranks[rows])
        chosen = rows[ranks[rows] == first[cells]]
        scales[chosen] = np.maximum(scales[chosen], size)
    return np.maximum(scales, 1e-150)


def compact_order(rows: np.ndarray, pieces: int) -> np.ndarray:
    """An order of the rows (r, n) in which each of so many equal pieces lies close together."""
    steps = math.ceil(min(pieces, 2**12) ** (1 / rows.shape[1]))
    edges = np.quantile(rows[:: 1 + len(rows) // 1000], np.arange(1, steps) / steps, axis=0)
    cells = np.zeros(len(rows), dtype=np.uint16)
    for column, column_edges in zip(rows.T, edges.T, strict=True):
        cells *= steps
        column = np.ascontiguousarray(column)
        for edge in column_edges:  # quicker than a search among so few
            cells += column > edge
    return np.argsort(cells, kind="stable")


def places_in(order: np.ndarray) -> np.ndarray:
    """The inverse of a permutation: where each of 0, 1, ... stands in it."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def _variation(kernel: RadialKernel, size: float) -> float:
    """The variance that the kernel gives to a difference at steps of `size`, of an order that no tail absorbs."""
    at = kernel.value(np, (size * np.arange(4.0)) ** 2)
    return float(abs(20 * at[0] - 30 * at[1] + 12 * at[2] - 2 * at[3])) / 20


def smoothing_groups(samples: Samples, kernel: RadialKernel, enough: int) -> np.ndarray:
    """(k,): groups 0, 1, ... of samples that lie so close that smoothing sees only their mean.

    After merging them, smoothing reaches only a few neighbours, so that a patch is wide enough for it.
    However heavy the smoothing, it merges only as far as it must to leave at most `enough` groups.
    """
    count, n_inputs = samples.points.shape
    groups = np.arange(count)
    with np.errstate(divide="ignore", over="ignore"):
        precisions = 1 / samples.smoothing
    merged = np.zeros(count, dtype=bool)
    for size, rows, cells in _levels(samples.points):
        n_cells = cells.max() + 1
        if (n_cells + count - len(rows)) * 2**n_inputs <= enough:
            continue
        with np.errstate(invalid="ignore"):
            blurred = np.bincount(cells, precisions[rows]) * _variation(kernel, size) < _MERGED_VARIATION
        new = blurred[cells] & ~merged[rows]
        leaders = np.empty(n_cells, dtype=np.int64)
        leaders[cells] = rows
        groups[rows[new]] = leaders[cells[new]]
        merged[rows[new]] = True
    return np.unique(groups, return_inverse=True)[1]
