"""Evaluates patches with arrays of fixed shapes, so that it can be traced, and needs nothing from the host.

A row walks down the tree to its box, and then meets every patch that reaches any part of that box. That is several
times the work of `tiles`, which finds the few that reach the row itself.
"""

from collections.abc import Sequence

import numpy as np

from ..backends import Array, Backend
from .blending import weighted_mean
from .tiles import Job
from .tree import Cover, Reaches, Tree, patch_weights


def blended_in_place(jobs: Sequence[Job], rows: Array, order: int, cover: Cover, backend: Backend) -> Array:
    """The blend's derivative of that `order` at rows (r, n)."""
    xp, (boxes, patches) = backend.xp, cover.neighbours()
    box_of_row = _boxes_of(rows, cover.tree, backend)
    by_job, first = [], 0
    for job in jobs:
        own = (patches >= first) & (patches < first + job.patches)
        lists = _padded_lists(boxes[own], patches[own] - first, len(cover.tree.axis))
        lists = backend.take_rows(backend.asarray(lists, "int64"), box_of_row)
        by_job.append(_met(job, first, lists, rows, order, cover, backend))
        first += job.patches

    joined = [xp.concat(arrays, axis=1) for arrays in zip(*by_job, strict=True)]
    parts, weights = joined[: order + 1], joined[order + 1 :]
    totals = xp.sum(weights[0], axis=1, keepdims=True)
    shares = [(weight / totals[(..., *[None] * each)])[:, :, None, ...] for each, weight in enumerate(weights)]
    return weighted_mean(parts, shares, lambda terms: xp.sum(terms, axis=1), lambda means: means[:, None, ...])


def _boxes_of(rows: Array, tree: Tree, backend: Backend) -> Array:
    """(r,): the leaf whose box holds each row. A row that has arrived stays, until the deepest ones have too."""
    xp, is_leaf = backend.xp, tree.axis < 0
    axis = np.maximum(tree.axis, 0)
    lower = np.where(is_leaf, np.arange(len(axis)), tree.target)
    split = backend.asarray(np.where(is_leaf, np.inf, tree.high[lower, axis]), "float64")
    directions, lower = backend.asarray(np.eye(rows.shape[1])[axis], "float64"), backend.asarray(lower, "int64")
    nodes = xp.astype(xp.zeros_like(rows[:, 0]), xp.int64)
    for _ in tree.generations()[1:]:
        position = xp.vecdot(rows, backend.take_rows(directions, nodes))
        goes_up = position > backend.take_rows(split, nodes)
        nodes = backend.take_rows(lower, nodes) + xp.astype(goes_up, xp.int64)
    return nodes


def _padded_lists(owners: np.ndarray, items: np.ndarray, count: int) -> np.ndarray:
    """(count, the most that any has): each owner's items, and then −1. The `owners` are sorted."""
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    lists = np.full((count, places.max() + 1), -1)
    lists[owners, places] = items
    return lists


def _met(job: Job, first: int, lists: Array, rows: Array, order: int, cover: Cover, backend: Backend) -> list[Array]:
    """For each row's list (r, p) of a job's patches: their derivatives of each order, and then their weights'."""
    xp, length, n_inputs = backend.xp, lists.shape[1], rows.shape[1]
    is_real = xp.astype(lists >= 0, xp.float64)
    patches = xp.reshape(xp.maximum(lists, 0), (-1,))
    at = xp.reshape(rows[:, None, :] + xp.zeros_like(is_real)[..., None], (-1, n_inputs))
    parts = [part[:, 0, ...] for part in job.local(patches, at[:, None, :])]
    reaches = (backend.take_columns(backend.asarray(array, "float64"), first + patches) for array in cover.reaches)
    weights = patch_weights(xp, at.mT, Reaches(*reaches), order)
    parts, weights = ([xp.reshape(a, (-1, length, *a.shape[1:])) for a in arrays] for arrays in (parts, weights))
    if job.shared is not None:
        parts = [part + more[:, None, ...] for part, more in zip(parts, job.shared(rows), strict=True)]
    return parts + [weight * is_real[(..., *[None] * each)] for each, weight in enumerate(weights)]
