"""Grows one tree with hard splits, the most promising leaves first."""

from typing import NamedTuple

import numpy as np

from ...backends import Array
from ...terms.soft_trees import MOST_DEPTH, ROOT, SoftTrees
from .cuts import CutRows

_MOST_LEAVES = 64
# So many leaves are split in one pass over the rows.
_LEAVES_AT_ONCE = 12


class _Leaf(NamedTuple):
    """A leaf, with its best cut.

    Attributes:
        parent: The split that leads to it.
        passed: Whether its rows passed that split.
        depth: The number of splits above it.
        sums: (m + 1, c + 1), as `CutRows.sums` gives them.
    """

    parent: int
    passed: bool
    depth: int
    sums: Array
    cut: int
    gain: float


class Tree:
    """Split i moves the rows of one leaf that pass its cut to the new leaf i + 1. The others keep their number.

    Args:
        moments: (m + 1, r): m gradients that the splits should tell apart, and then a curvature, all weighted.
        penalty: It is added to each leaf's curvature.
        least_gain: What a split must add to Σ gradient² / curvature.

    Attributes:
        leaf_of_row: (r,).
    """

    def __init__(self, rows: CutRows, moments: Array, penalty: float, least_gain: float) -> None:
        backend = rows.backend
        self._rows, self._moments, self._penalty = rows, moments, penalty
        self.leaf_of_row = backend.xp.zeros(rows.n_rows, dtype=backend.xp.int64, device=backend.device)
        #: Each split's leaf, by number and as it was.
        self._splits: list[tuple[int, _Leaf]] = []
        self._leaves = self._leaves_of(rows.sums(moments, self.leaf_of_row, 1), [(ROOT, True, 0)])
        while chosen := self._next_to_split(least_gain):
            self._split(chosen)

    @property
    def n_leaves(self) -> int:
        """One more than its splits."""
        return len(self._leaves)

    def softened(self, values: np.ndarray, n_inputs: int) -> SoftTrees:
        """The tree with smooth splits, and these `values` (leaves, s)."""
        cuts = self._rows.cuts
        numbers, leaves = zip(*self._splits, strict=True)
        chosen = [leaf.cut for leaf in leaves]
        return SoftTrees(
            n_inputs,
            cuts.columns[chosen],
            cuts.centres[chosen],
            cuts.slopes[chosen],
            parents=np.array([leaf.parent for leaf in leaves]),
            passed=np.array([leaf.passed for leaf in leaves]),
            jumps=values[1:] - values[list(numbers)],
            offset=values[0],
            backend=self._rows.backend,
        )

    def _next_to_split(self, least_gain: float) -> list[int]:
        gains = {number: leaf.gain for number, leaf in enumerate(self._leaves) if leaf.depth < MOST_DEPTH}
        worthwhile = [number for number, gain in gains.items() if gain > least_gain]
        count = min(_LEAVES_AT_ONCE, _MOST_LEAVES - self.n_leaves)
        return sorted(worthwhile, key=gains.__getitem__, reverse=True)[:count]

    def _split(self, chosen: list[int]) -> None:
        xp, first_new, count = self._rows.backend.xp, self.n_leaves, len(chosen)
        old = [self._leaves[number] for number in chosen]
        self._move_rows(chosen)
        passing = self._rows.sums(self._moments, self.leaf_of_row - first_new, count)
        staying = xp.stack([leaf.sums for leaf in old], axis=1) - passing
        places = [
            (split, passed, leaf.depth + 1) for passed in (True, False) for split, leaf in enumerate(old, first_new - 1)
        ]
        new = self._leaves_of(xp.concat([passing, staying], axis=1), places)
        self._splits += zip(chosen, old, strict=True)
        self._leaves += new[:count]
        for number, leaf in zip(chosen, new[count:], strict=True):
            self._leaves[number] = leaf

    def _move_rows(self, chosen: list[int]) -> None:
        """Move the rows that pass the `chosen` leaves' cuts to new leaves."""
        backend, cuts, leaf_of_row = self._rows.backend, self._rows.cuts, self.leaf_of_row
        xp, cut_of_leaf = backend.xp, np.array([leaf.cut for leaf in self._leaves])
        # For each leaf: where a row goes from below its cut, where from above, and the cut's column.
        table = np.stack([np.arange(self.n_leaves), np.arange(self.n_leaves), cuts.columns[cut_of_leaf]])
        passing_sides = (cuts.slopes[cut_of_leaf[chosen]] > 0).astype(np.int64)
        table[passing_sides, chosen] = self.n_leaves + np.arange(len(chosen))
        placed, centres = backend.asarray(table, "int64"), backend.asarray(cuts.centres[cut_of_leaf], "float32")
        is_above = self._rows.are_above(xp.take(placed[2, :], leaf_of_row), xp.take(centres, leaf_of_row))
        entries = xp.astype(is_above, xp.int64) * self.n_leaves + leaf_of_row
        self.leaf_of_row = xp.take(xp.reshape(placed, (-1,)), entries)

    def _leaves_of(self, sums: Array, places: list[tuple[int, bool, int]]) -> list[_Leaf]:
        """Leaves with these `sums` (m + 1, leaves, c + 1), each with its parent, side and depth."""
        backend = self._rows.backend
        # The last entry is the cut that all rows pass, which is no split.
        scores = self._scores(sums)
        scores += self._scores(sums[..., -1:] - sums)
        cuts = backend.to_host(backend.xp.argmax(scores[:, :-1], axis=1)).tolist()
        gains = backend.to_host(backend.xp.max(scores, axis=1) - scores[:, -1]).tolist()
        return [_Leaf(*place, sums[:, i, :], cuts[i], gains[i]) for i, place in enumerate(places)]

    def _scores(self, sums: Array) -> Array:
        """Twice the fall in the loss, if each set of rows takes its own Newton step."""
        gradients, curvatures = sums[:-1, ...], sums[-1, ...]
        return self._rows.backend.xp.sum(gradients * gradients, axis=0) / (curvatures + self._penalty)
