"""Divides space into boxes, and chooses the points of each box's patch.

A box is split until its weight reaches only a few points, so boxes are small where the data is dense and grow
with the distance from it. Its patch takes all of those points, so that the blend passes through them. It is
filled up with the points whose distance is least for their scale: all of the near ones, and a thinner and
thinner sample of the far ones. So a patch on a survey line sees the next lines, and one in a hole sees its rim.

Where points lie all over a box, its neighbours agree with it closely, so a small patch and a narrow overlap do.
In gaps they agree less. Larger patches and wide overlaps then keep seams out of the slopes, or a coarse spline does.
"""

import math
from typing import NamedTuple

import numpy as np

from .tree import Tree


class PatchSize(NamedTuple):
    """A patch's points, the most of them that its weight may reach, and its overlap as a share of its box's side."""

    points: int
    reached: int
    overlap: float


#: By the number of columns: for boxes that points lie all over, and for the others.
SIZES = {
    1: (PatchSize(64, 40, 0.1), PatchSize(96, 48, 0.3)),
    2: (PatchSize(112, 78, 0.08), PatchSize(224, 100, 0.3)),
    3: (PatchSize(160, 128, 0.08), PatchSize(176, 128, 0.08)),
    4: (PatchSize(352, 240, 0.08), PatchSize(352, 240, 0.08)),
}
#: The same for smoothed data, where a point's influence reaches further.
SMOOTHED_SIZES = {
    1: (PatchSize(96, 32, 0.15), PatchSize(128, 48, 0.3)),
    2: (PatchSize(208, 84, 0.15), PatchSize(288, 110, 0.3)),
    3: (PatchSize(288, 120, 0.1), PatchSize(320, 140, 0.1)),
    4: (PatchSize(448, 180, 0.08), PatchSize(448, 180, 0.08)),
}
#: Cuts aim at this share of the most that a weight may reach, because counts vary by chance.
_AIM = 0.88
#: A sparse box takes the first of these overlaps that reaches few enough points.
_WIDE_OVERLAPS = (0.27, 0.19, 0.13)
#: If the points stop short of this share of a side, the rest is cut off.
_EMPTY_END = 0.75
#: Points lie all over a box if they occupy so many cells of a grid on it, which has so many steps to a side.
_OCCUPIED = {1: (5, 8), 2: (10, 4), 3: (18, 3), 4: (40, 3)}


class _View(NamedTuple):
    """Bounds on the distances and scales that points are ranked by, as multiples of a box's side."""

    least_distance: float
    largest_scale: float


#: A dense box needs no far points. A sparse one needs them more than fine detail, but not ones so far that they
#: would cost the patch its precision.
_NEAR, _FAR = _View(0.0, 0.3), _View(0.2, 300.0)


class Partition(NamedTuple):
    """A tree, and the points (patches, k) of its dense and of its sparse patches, which are numbered in that order."""

    tree: Tree
    dense: np.ndarray
    sparse: np.ndarray


class _Candidates(NamedTuple):
    """The points that patches inside a box may want: their numbers (m,), columns (n, m), and 1 / scale² (m,)."""

    rows: np.ndarray
    columns: np.ndarray
    fineness: np.ndarray

    def take(self, positions: np.ndarray) -> "_Candidates":
        return _Candidates(self.rows[positions], self.columns.take(positions, axis=1), self.fineness[positions])


class _Box:
    """A box, and where the candidates lie about it."""

    def __init__(self, low: np.ndarray, high: np.ndarray, candidates: _Candidates) -> None:
        self.low, self.sides, self.candidates = low, high - low, candidates
        self.axis = int(self.sides.argmax())
        self.side = float(self.sides[self.axis])
        self._outside = candidates.columns - (low + 0.5 * self.sides)[:, None]
        np.abs(self._outside, out=self._outside)
        self._outside -= 0.5 * self.sides[:, None]

    def within(self, margins: np.ndarray) -> np.ndarray:
        """(m,): whether each candidate lies in the box, widened by `margins` (n,)."""
        return np.logical_and.reduce(self._outside <= margins[:, None])

    def best(self, margins: np.ndarray, count: int, view: _View) -> np.ndarray:
        """The positions of the `count` candidates that are nearest to the widened box, for their scale."""
        gaps = self._outside - margins[:, None]
        np.maximum(gaps, 0.0, out=gaps)
        keys = np.einsum("ij,ij->j", gaps, gaps)
        if view.least_distance:
            keys += (keys > 0) * (view.least_distance * self.side) ** 2
        keys *= np.maximum(self.candidates.fineness, (view.largest_scale * self.side) ** -2)
        return keys.argpartition(count - 1)[:count]

    def is_occupied(self, reached: np.ndarray, overlap: float) -> bool:
        """Whether the reached candidates lie all over the box and its overlap."""
        offsets = self.candidates.columns.take(reached, axis=1) - (self.low - overlap * self.sides)[:, None]
        needed, steps = _OCCUPIED[len(offsets)]
        cells = (offsets * ((steps - 1e-3) / (1 + 2 * overlap) / self.sides)[:, None]).astype(np.int64)
        return len(set((steps ** np.arange(len(cells)) @ cells).tolist())) >= needed

    def widest_overlap(self, size: PatchSize) -> float:
        """The overlap of a sparse box: that of its `size`, or a wider one that needs no larger patch."""
        for overlap in _WIDE_OVERLAPS:
            if overlap > size.overlap and np.count_nonzero(self.within(overlap * self.sides)) <= size.reached:
                return overlap
        return size.overlap

    def cut(self, reached: np.ndarray, most_reached: int, gap_overlap: float) -> float:
        """Where to cut the longest side."""
        low = float(self.low[self.axis])
        if len(reached) == 0:
            return low + 0.5 * self.side
        positions = (self.candidates.columns[self.axis][reached] - low) / self.side
        first, last = float(positions.min()), float(positions.max())
        # An empty end is cut off where its weight won't reach the points, so that boxes hug the edge of the data.
        kept_empty = 1.05 * gap_overlap / (1 + gap_overlap)
        if last < _EMPTY_END:
            return low + self.side * max(last + kept_empty * (1 - last), 0.3)
        if first > 1 - _EMPTY_END:
            return low + self.side * min(first - kept_empty * first, 0.7)
        # Each part should need a whole number of full patches, and neither may be a sliver.
        patches = max(2, math.ceil(len(positions) / (_AIM * most_reached)))
        share = float(positions.sum()) / len(positions) - 0.5 + (patches // 2) / patches
        return low + self.side * min(max(share, 0.3), 0.7)


def partition(points: np.ndarray, scales: np.ndarray, dense: PatchSize, sparse: PatchSize) -> Partition:
    """The partition of distinct points (k, n), which must be more than one patch holds, with their `point_scales`."""
    everything = _Candidates(np.arange(len(points), dtype=np.int32), np.ascontiguousarray(points.T), scales**-2.0)
    low, high = everything.columns.min(axis=1), everything.columns.max(axis=1)
    # The outermost boxes are as large as the data. They all see the whole of it, and so agree out to infinity.
    extent = float((high - low).max())
    lows, highs, axes, targets, overlaps = [low - extent], [high + extent], [-1], [0], [0.0]
    members: dict[bool, dict[int, np.ndarray]] = {True: {}, False: {}}  # by whether the box is dense, then by node

    waiting = [(0, everything)]
    while waiting:
        node, candidates = waiting.pop()
        box = _Box(lows[node], highs[node], candidates)
        margins = dense.overlap * box.sides
        reached = box.within(margins).nonzero()[0]
        is_dense = len(reached) <= dense.reached and box.is_occupied(reached, dense.overlap)
        size, count = dense if is_dense else sparse, len(reached)
        if size.overlap > dense.overlap:
            # Every side gets the longest one's margin, which also keeps boxes from running far along the data.
            margins = np.full(len(margins), size.overlap * box.side)
            count = int(np.count_nonzero(box.within(margins)))

        if count <= size.reached or box.side < max(1e-11 * abs(box.low[box.axis]), 1e-40 * extent):  # float64's limit
            overlap = size.overlap if is_dense else box.widest_overlap(size)
            chosen = box.best(np.maximum(margins, overlap * box.sides), size.points, _NEAR if is_dense else _FAR)
            members[is_dense][node], overlaps[node] = candidates.rows[chosen], overlap
            continue

        wanted = int(1.1 * count) + 2 * sparse.points
        if len(candidates.rows) > 1.5 * wanted:
            candidates = candidates.take(box.best(margins, wanted, _FAR))
        below, above = highs[node].copy(), lows[node].copy()
        below[box.axis] = above[box.axis] = box.cut(reached, dense.reached, sparse.overlap)
        axes[node], targets[node] = box.axis, len(axes)
        waiting += [(len(axes), candidates), (len(axes) + 1, candidates)]
        lows += [lows[node], above]
        highs += [below, highs[node]]
        axes += [-1, -1]
        targets += [0, 0]
        overlaps += [0.0, 0.0]

    tree = Tree(*map(np.array, (lows, highs, axes, targets, overlaps)))
    leaves = [*members[True], *members[False]]
    tree.target[leaves] = np.arange(len(leaves))
    dense_members = np.array(list(members[True].values()), dtype=np.int32).reshape(-1, dense.points)
    return Partition(tree, dense_members, np.array(list(members[False].values()), dtype=np.int32))
