"""A tree of boxes that fill all of space, and the weights that blend their patches. It lives on the host.

A leaf's weight is 1 well inside its box, and falls to 0 at the edge of the box widened by its overlap.
"""

from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array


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

    def generations(self) -> list[np.ndarray]:
        """The nodes of each depth, from the root down."""
        generations = [np.zeros(1, dtype=np.int64)]
        while len(inner := generations[-1][self.axis[generations[-1]] >= 0]):
            generations.append(np.concat([self.target[inner], self.target[inner] + 1]))
        return generations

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


class Reaches(NamedTuple):
    """Along each column, where patches' weights start and end, and how fast they rise. All are (n, patches)."""

    start: Array
    end: Array
    rate: Array


class Cover:
    """Finds the patches that reach a row, and their weights."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        margin = tree.overlap[:, None] * (tree.high - tree.low)
        start = np.where(tree.low == tree.low[0], -np.inf, tree.low - margin)
        end = np.where(tree.high == tree.high[0], np.inf, tree.high + margin)
        leaves = tree.leaves()
        self.reaches = Reaches(start[leaves].T.copy(), end[leaves].T.copy(), 0.5 / margin[leaves].T.copy())

        # A node reaches as far as any leaf below it.
        for nodes in reversed(tree.generations()):
            inner = nodes[tree.axis[nodes] >= 0]
            lower = tree.target[inner]
            start[inner], end[inner] = (
                np.minimum(start[lower], start[lower + 1]),
                np.maximum(end[lower], end[lower + 1]),
            )
        self._of_nodes = start, end
        # The reach of each node's lower and upper child along its axis. Leaves' entries are never used.
        lower = np.where(tree.axis < 0, 0, tree.target)
        self._of_children = [(start[child, tree.axis], end[child, tree.axis]) for child in (lower, lower + 1)]

    def pairs(self, rows: np.ndarray) -> Pairs:
        """For finite rows (r, n). All rows go down the tree together, and both ways where boxes overlap."""
        tree, flat, n_inputs = self.tree, rows.reshape(-1), rows.shape[1]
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
                ((start[nodes] < position) & (position < end[nodes])).nonzero()[0] for start, end in self._of_children
            )
            starts = np.concat([starts[lower], starts[upper]])
            nodes = np.concat([targets[lower], targets[upper] + 1])
        patches = np.concat(found_patches)
        # NumPy sorts short integers by their digits, several times faster.
        order = np.argsort(patches.astype(np.min_scalar_type(self.reaches.start.shape[1])), kind="stable")
        return Pairs(np.concat(found_starts)[order] // n_inputs, patches[order])

    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of a leaf and a patch that reaches some of its box, in order of leaf."""
        tree, (start, end) = self.tree, self._of_nodes
        boxes = np.flatnonzero(tree.axis < 0)
        nodes, found_boxes, found_patches = np.zeros_like(boxes), [], []
        while len(nodes):
            meet = np.all((start[nodes] < tree.high[boxes]) & (tree.low[boxes] < end[nodes]), axis=1)
            arrived, going = meet & (tree.axis[nodes] < 0), meet & (tree.axis[nodes] >= 0)
            found_boxes.append(boxes[arrived])
            found_patches.append(tree.target[nodes[arrived]])
            lower = tree.target[nodes[going]]
            boxes, nodes = np.tile(boxes[going], 2), np.concat([lower, lower + 1])
        order = np.argsort(np.concat(found_boxes), kind="stable")
        return np.concat(found_boxes)[order], np.concat(found_patches)[order]

    def weights(self, rows: np.ndarray, pairs: Pairs, order: int) -> list[np.ndarray]:
        """Each pair's `patch_weights`."""
        reaches = Reaches(*(array.take(pairs.patches, axis=1) for array in self.reaches))
        return patch_weights(np, rows.T.take(pairs.rows, axis=1), reaches, order)


def patch_weights(xp: Any, at: Array, reaches: Reaches, order: int) -> list[Array]:
    """For p pairs at (n, p): weights (p,), and derivatives (p, n) and (p, n, n) up to `order`. They don't sum to 1."""
    start, end, rate = reaches
    rising, falling = at - start, end - at
    t = xp.minimum(xp.maximum(xp.minimum(rising, falling) * rate, 0.0), 1.0)
    # A step with two continuous derivatives along each column. The weight is their product.
    steps = [t * t * t * (10 + t * (6 * t - 15))]
    if order >= 1:
        steps.append(30 * (t * (1 - t)) ** 2 * xp.where(rising < falling, rate, -rate))
    if order == 2:
        steps.append(60 * t * (1 - t) * (1 - 2 * t) * rate**2)
    return [_product_derivatives(xp, steps, each) for each in range(order + 1)]


def _product_derivatives(xp: Any, steps: list[Array], order: int) -> Array:
    """The derivatives of one order of a product over columns, given the factors' own derivatives (n, p)."""
    n_inputs, count = steps[0].shape
    entries = [
        reduce(mul, (steps[by_columns.count(column)][column, :] for column in range(n_inputs)))
        for by_columns in np.ndindex((n_inputs,) * order)
    ]
    return xp.reshape(xp.stack(entries, axis=1), (count, *[n_inputs] * order))
