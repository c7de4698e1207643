"""Divides space into boxes, and chooses the points of each box's patch.

A box is split until its weight reaches only a few points, so boxes are small where the data is dense and grow
with the distance from it. Its patch takes all of those points, so that the blend passes through them. It is
filled up with the points whose distance is least for their scale: all of the near ones, and a thinner and
thinner sample of the far ones. So a patch on a survey line sees the next lines, and one in a hole sees its rim.
"""

import math
from typing import NamedTuple

import numpy as np

from ..backends import get_backend, spans
from .grids import point_scales
from .tail import tail_matrix
from .tree import OVERLAP, Tree

#: By the number of columns: the points in a patch, and the most of them that its weight may reach.
PATCH_SIZES = {1: (64, 40), 2: (112, 78), 3: (160, 128), 4: (352, 240)}
#: The same for smoothed data, where a point's influence reaches further.
SMOOTHED_PATCH_SIZES = {1: (96, 32), 2: (192, 72), 3: (288, 110), 4: (448, 180)}
#: The degree of tail that a filled box can bear.
RICHEST_DEGREES = {1: 3, 2: 3, 3: 4, 4: 3}
#: The largest variance of such a polynomial at a filled box's corner, when it is fitted to unit noise in the box.
_MOST_LEVERAGE = 1e6
#: Scales are capped at these multiples of the box's side. A filled box needs no far points.
#: Others do, but not ones so far that they would cost the patch its precision.
_NEAR_SCALE, _FAR_SCALE = 0.3, 300.0
#: Cuts aim at this share of the most that a weight may reach, because counts vary by chance.
_AIM = 0.88
#: If the points stop short of this share of a side, the rest is cut off.
_EMPTY_END = 0.75


class Partition(NamedTuple):
    """A tree, and its patches.

    Attributes:
        members: (patches, k): each patch's points.
        reached: (patches, k): whether the patch's weight reaches them.
        filled: (patches,): whether those lie all over its box.
    """

    tree: Tree
    members: np.ndarray
    reached: np.ndarray
    filled: np.ndarray


class _Candidates(NamedTuple):
    """The points that patches inside a box may want: their numbers (m,), columns (n, m), and 1 / scale² (m,)."""

    rows: np.ndarray
    columns: np.ndarray
    fineness: np.ndarray

    def squared_gaps(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """(m,): squared distances from the region that a box's weight reaches."""
        sides = (high - low)[:, None]
        gaps = np.abs(self.columns - (low[:, None] + 0.5 * sides))
        gaps -= (0.5 + OVERLAP) * sides
        np.maximum(gaps, 0.0, out=gaps)
        return np.einsum("ij,ij->j", gaps, gaps)

    def best(self, gaps: np.ndarray, count: int, largest_scale: float) -> np.ndarray:
        """The positions of the `count` candidates that are nearest for their scale."""
        return (gaps * np.maximum(self.fineness, largest_scale**-2)).argpartition(count - 1)[:count]

    def take(self, positions: np.ndarray) -> "_Candidates":
        return _Candidates(self.rows[positions], self.columns.take(positions, axis=1), self.fineness[positions])


def partition(points: np.ndarray, size: int, most_reached: int) -> Partition:
    """The partition of distinct points (k, n) into patches of `size`, which must be less than k."""
    everything = _Candidates(np.arange(len(points)), np.ascontiguousarray(points.T), point_scales(points) ** -2.0)
    low, high = everything.columns.min(axis=1), everything.columns.max(axis=1)
    # The outermost boxes are as large as the data. They all see the whole of it, and so agree out to infinity.
    extent = (high - low).max()
    lows, highs, axes, targets = [low - extent], [high + extent], [-1], [0]
    near_members: list[np.ndarray] = []
    far_members: list[np.ndarray] = []

    waiting = [(0, everything)]
    while waiting:
        node, candidates = waiting.pop()
        low, high = lows[node], highs[node]
        gaps = candidates.squared_gaps(low, high)
        reached = (gaps == 0).nonzero()[0]
        axis = int((high - low).argmax())
        side = float(high[axis] - low[axis])
        if len(reached) <= most_reached or side < max(1e-11 * abs(low[axis]), 1e-40 * extent):
            targets[node] = len(near_members)
            near_members.append(candidates.rows[candidates.best(gaps, size, _NEAR_SCALE * side)])
            far_members.append(candidates.rows[candidates.best(gaps, size, _FAR_SCALE * side)])
            continue

        cut = low[axis] + side * _share_to_cut((candidates.columns[axis][reached] - low[axis]) / side, most_reached)
        wanted = int(1.3 * len(reached)) + 3 * size
        if len(gaps) > 1.3 * wanted:
            candidates = candidates.take(candidates.best(gaps, wanted, _FAR_SCALE * side))
        below, above = high.copy(), low.copy()
        below[axis] = above[axis] = cut
        axes[node], targets[node] = axis, len(axes)
        waiting += [(len(axes), candidates), (len(axes) + 1, candidates)]
        lows += [low, above]
        highs += [below, high]
        axes += [-1, -1]
        targets += [0, 0]

    tree = Tree(np.array(lows), np.array(highs), np.array(axes), np.array(targets))
    return _with_members(tree, points, np.array(near_members, dtype=np.int32), np.array(far_members, dtype=np.int32))


def _share_to_cut(positions: np.ndarray, most_reached: int) -> float:
    """Where to cut a side that runs from 0 to 1, given the points' positions along it."""
    first, last = float(positions.min()), float(positions.max())
    # An empty end is cut off where its weight won't reach the points, so that boxes hug the edge of the data.
    if last < _EMPTY_END:
        return max(last + OVERLAP * (1 - last), 0.3)
    if first > 1 - _EMPTY_END:
        return min(first - OVERLAP * first, 0.7)
    # Each part should need a whole number of full patches, and neither may be a sliver.
    patches = math.ceil(len(positions) / (_AIM * most_reached))
    share = float(positions.sum()) / len(positions) - 0.5 + (patches // 2) / patches
    return min(max(share, 0.3), 0.7)


def _with_members(tree: Tree, points: np.ndarray, near: np.ndarray, far: np.ndarray) -> Partition:
    """Give filled boxes their near members, and the others their far ones."""
    leaves = tree.leaves()
    centres, half_sides = (tree.low + tree.high)[leaves, None] / 2, (tree.high - tree.low)[leaves, None] / 2
    members, reached, filled = far, np.empty(far.shape, dtype=bool), np.empty(len(far), dtype=bool)

    def in_box(rows: np.ndarray, span: slice) -> tuple[np.ndarray, np.ndarray]:
        positions = (points.take(rows, axis=0) - centres[span]) / half_sides[span]
        return positions, (np.abs(positions) <= 1 + 2 * OVERLAP).all(axis=-1)

    for span in spans(len(far), 64):
        filled[span] = _fills_its_box(*in_box(near[span], span))
        members[span] = np.where(filled[span, None], near[span], far[span])
        reached[span] = in_box(members[span], span)[1]
    return Partition(tree, members, reached, filled)


def _fills_its_box(positions: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """(c,): whether the reached ones among points (c, k, n) fix a rich polynomial all over the box [-1, 1]ⁿ."""
    numpy, n_inputs = get_backend("numpy"), positions.shape[-1]
    degree = RICHEST_DEGREES[n_inputs]
    monomials = tail_matrix(positions * reached[..., None], degree, numpy) * reached[..., None]
    corners = tail_matrix(2.0 * np.array([list(np.ndindex(*[2] * n_inputs))]) - 1, degree, numpy).mT
    gram = monomials.mT @ monomials + 1e-11 * np.eye(monomials.shape[-1])
    return np.sum(corners * np.linalg.solve(gram, corners), axis=1).max(axis=1) < _MOST_LEVERAGE
