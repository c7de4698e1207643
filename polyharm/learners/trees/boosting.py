"""Boosts a few trees on what one cascade leaves."""

from typing import NamedTuple

import numpy as np

from ...backends import Array, Backend
from ...terms.soft_trees import SoftTrees
from ...training.losses import Loss
from .cuts import CutRows, Cuts
from .growing import Tree

# Each tree takes this share of its Newton step. That is large, because the members' trees are averaged.
_RATE = 0.5
# A leaf's value is drawn to zero as if by this many rows.
_PENALTY_ROWS = 6.0
# A split must gain this share of what chance would give it. It is under 1, since most rows' errors are below the mean.
_LEAST_EVIDENCE = 0.7
# With more outputs, splits are chosen on this many principal directions of the gradients.
_MOST_DIRECTIONS = 3
# After so many trees, boosting stops unless held-out rows bear out this share of them.
_TRIAL_TREES, _LEAST_SHARE = 2, 0.3
# Beyond the usual number of trees, and up to so many times that, it goes on while each gains this share of the loss.
_MOST_OVERTIME, _OVERTIME_GAIN = 3, 0.01


class Rows(NamedTuple):
    """A fold's rows on a backend: first those to learn from, and then those that it holds out.

    Attributes:
        inputs: (r, n), scaled, in float32.
        outputs: (r, s), the cascade's, in float64.
        targets: (r, s), in float64.
        weights: (r, 1), in float64.
        n_training: How many are learned from.
    """

    inputs: Array
    outputs: Array
    targets: Array
    weights: Array
    n_training: int


def boost(rows: Rows, cuts: Cuts, loss: Loss, usual_trees: int, backend: Backend) -> list[SoftTrees]:
    """Trees whose sum lowers the loss of the cascade's outputs."""
    xp, (n_rows, n_inputs) = backend.xp, rows.inputs.shape
    is_training = backend.asarray(np.arange(n_rows)[:, None] < rows.n_training, "float64")
    weights = rows.weights * is_training
    cut_rows = CutRows(rows.inputs, cuts, backend)
    trees: list[SoftTrees] = []
    outputs = rows.outputs
    held_weights, held_losses = rows.weights - weights, []
    while len(trees) < _MOST_OVERTIME * usual_trees:
        terms = loss.evaluate(xp, outputs, rows.targets)
        held_losses.append(float(xp.sum(terms.value * held_weights)))
        # Two trees are judged together, since one alone may be unlucky.
        if len(trees) >= usual_trees and held_losses[-3] - held_losses[-1] < 2 * _OVERTIME_GAIN * abs(held_losses[-1]):
            break
        step = _next_tree(cut_rows, terms.gradient * weights, terms.curvature * weights, n_inputs)
        if step is None:
            break
        tree, changes = step
        trees.append(tree)
        outputs = outputs + changes
        if len(trees) >= _TRIAL_TREES and _share_borne_out(rows, outputs, loss, backend) < _LEAST_SHARE:
            break
    return trees


def _next_tree(rows: CutRows, gradients: Array, curvatures: Array, n_inputs: int) -> tuple[SoftTrees, Array] | None:
    """A tree for weighted gradients and curvatures (r, s), and its outputs with hard splits. None if no split pays."""
    backend, xp, n_outputs = rows.backend, rows.backend.xp, gradients.shape[1]
    directions, curvature = _leading(gradients, backend), xp.mean(curvatures, axis=1, keepdims=True)
    totals = xp.stack([xp.sum(curvature), xp.sum(curvature * curvature), xp.sum(directions * directions)])
    total, of_squares, of_squared_gradients = backend.to_host(totals).tolist()
    if not total > 0:
        return None
    # Rows that are classed beyond doubt have no curvature, and say nothing about a typical row's.
    penalty, by_chance = _PENALTY_ROWS * of_squares / total, of_squared_gradients / total / directions.shape[1]
    moments = xp.concat([directions.mT, curvature.mT], axis=0)
    tree = Tree(rows, moments, penalty, _LEAST_EVIDENCE * by_chance)
    if tree.n_leaves == 1:
        return None
    by_row = xp.concat([gradients.mT, curvatures.mT], axis=0)
    sums = backend.sums_by_bin(by_row, tree.leaf_of_row[:, None], tree.n_leaves).mT
    values = -_RATE * sums[:, :n_outputs] / (sums[:, n_outputs:] + penalty)
    return tree.softened(backend.to_host(values), n_inputs), xp.take(values, tree.leaf_of_row, axis=0)


def _leading(gradients: Array, backend: Backend) -> Array:
    """The gradients (r, s) along their leading principal directions."""
    if gradients.shape[1] <= _MOST_DIRECTIONS:
        return gradients
    _, axes = np.linalg.eigh(backend.to_host(gradients.mT @ gradients))
    return gradients @ backend.asarray(axes[:, -_MOST_DIRECTIONS:], "float64")


def _share_borne_out(rows: Rows, outputs: Array, loss: Loss, backend: Backend) -> float:
    """The held-out rows' Newton step along the change from the cascade's outputs to these."""
    xp, held = backend.xp, (slice(rows.n_training, None), slice(None))
    terms, change = loss.evaluate(xp, rows.outputs[held], rows.targets[held]), outputs[held] - rows.outputs[held]
    weighted = rows.weights[held] * change
    return float(-xp.sum(weighted * terms.gradient) / (xp.sum(weighted * change * terms.curvature) + 1e-300))
