"""A tree of boxes that fill all of space, and the weights that blend their patches. It lives on the host.

A leaf's weight is 1 well inside its box, and falls to 0 at the edge of the box widened by its overlap.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np


class Tree(NamedTuple):
    """Nodes, with the root first and children after their parents.

    Attributes:
        low: (nodes, n): the lower corner of each box.
        high: (nodes, n): the upper corner. A face that lies on one of the root's stands for one at infinity.
        axis: (nodes,): the column along which a node is split, or -1 for a leaf.
        target: (nodes,): a leaf's patch, or a node's lower child, which its upper child follows.
        overlap: (nodes,): how far a leaf's weight reaches beyond each face, as a share of the box's side.
    """

    low: np.ndarray
    high: np.ndarray
    axis: np.ndarray
    target: np.ndarray
    overlap: np.ndarray

    def leaves(self) -> np.ndarray:
        """(patches,): each patch's node."""
        nodes = np.flatnonzero(self.axis < 0)
        return nodes[np.argsort(self.target[nodes])]

    def in_boxes(self, points: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points (c, k, n) in units where each of `leaves` (c,) is [-1, 1]ⁿ, and whether its weight reaches them."""
        low, high = self.low[leaves, None], self.high[leaves, None]
        positions = (points - 0.5 * (low + high)) * (2.0 / (high - low))
        farthest = reduce(np.maximum, np.moveaxis(np.abs(positions), -1, 0))
        return positions, farthest <= 1 + 2 * self.overlap[leaves, None]


class Pairs(NamedTuple):
    """Rows and the patches that reach them, (p,) each, in order of patch."""

    rows: np.ndarray
    patches: np.ndarray


class Cover:
    """Finds the patches that reach a row, and their weights."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        margin = tree.overlap[:, None] * (tree.high - tree.low)
        start = np.where(tree.low == tree.low[0], -np.inf, tree.low - margin)
        end = np.where(tree.high == tree.high[0], np.inf, tree.high + margin)
        leaves = tree.leaves()
        self._start, self._end, self._rate = start[leaves].T.copy(), end[leaves].T.copy(), 0.5 / margin[leaves].T.copy()

        # A node reaches as far as any leaf below it.
        generations = [np.zeros(1, dtype=np.int64)]
        while len(generations[-1]):
            lower = tree.target[generations[-1][tree.axis[generations[-1]] >= 0]]
            generations.append(np.concat([lower, lower + 1]))
        for nodes in reversed(generations):
            inner = nodes[tree.axis[nodes] >= 0]
            lower = tree.target[inner]
            start[inner], end[inner] = (
                np.minimum(start[lower], start[lower + 1]),
                np.maximum(end[lower], end[lower + 1]),
            )
        # The reach of each node's lower and upper child along its axis. Leaves' entries are never used.
        lower = np.where(tree.axis < 0, 0, tree.target)
        self._reaches = [(start[child, tree.axis], end[child, tree.axis]) for child in (lower, lower + 1)]

    def pairs(self, rows: np.ndarray) -> Pairs:
        """For finite rows (r, n). All rows go down the tree together, and both ways where boxes overlap."""
        tree, flat, n_inputs = self._tree, rows.reshape(-1), rows.shape[1]
        starts, nodes = np.arange(0, rows.size, n_inputs), np.zeros(len(rows), dtype=np.int64)
        found_starts, found_patches = [], []
        while len(nodes):
            axes, targets = tree.axis[nodes], tree.target[nodes]
            arrived = (axes < 0).nonzero()[0]
            found_starts.append(starts[arrived])
            found_patches.append(targets[arrived])
            position = flat[starts + axes]
            position[arrived] = np.nan  # which no child reaches
            lower, upper = (
                ((start[nodes] < position) & (position < end[nodes])).nonzero()[0] for start, end in self._reaches
            )
            starts = np.concat([starts[lower], starts[upper]])
            nodes = np.concat([targets[lower], targets[upper] + 1])
        patches = np.concat(found_patches)
        # NumPy sorts short integers by their digits, several times faster.
        order = np.argsort(patches.astype(np.min_scalar_type(self._start.shape[1])), kind="stable")
        return Pairs(np.concat(found_starts)[order] // n_inputs, patches[order])

    def weights(self, rows: np.ndarray, pairs: Pairs, order: int) -> list[np.ndarray]:
        """Each pair's weight (p,) and its derivatives (p, n) and (p, n, n), up to `order`. They don't sum to 1."""
        at = rows.T.take(pairs.rows, axis=1)
        start, end, rate = (array.take(pairs.patches, axis=1) for array in (self._start, self._end, self._rate))
        rising, falling = at - start, end - at
        t = np.clip(np.minimum(rising, falling) * rate, 0.0, 1.0)
        # A step with two continuous derivatives along each column. The weight is their product.
        steps = [t * t * t * (10 + t * (6 * t - 15))]
        if order >= 1:
            steps.append(30 * (t * (1 - t)) ** 2 * np.where(rising < falling, rate, -rate))
        if order == 2:
            steps.append(60 * t * (1 - t) * (1 - 2 * t) * rate**2)
        return [_product_derivatives(steps, each) for each in range(order + 1)]


def _product_derivatives(steps: list[np.ndarray], order: int) -> np.ndarray:
    """The derivatives of one order of a product over columns, given the factors' own derivatives (n, p)."""
    n_inputs, count = steps[0].shape
    result = np.ones((count, *[n_inputs] * order))
    for by_columns in np.ndindex(result.shape[1:]):
        for column in range(n_inputs):
            result[:, *by_columns] *= steps[by_columns.count(column)][column]
    return result
