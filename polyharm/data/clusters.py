"""Rows that lie along lines or in clumps, so that a held-out one would be far easier than a query between them.

A table's new rows are like its old ones, clusters included, while a map's or a simulator's fall between. A fit must
be sound for both. So half of the clusters are held out whole, and the rows of the others one by one.
"""

from typing import NamedTuple

import numpy as np

from ..backends.placement import on_host
from ..features.columns import Columns
from ..model.points import group_rows
from ..splines.clusters import query_like_groups
from .dataset import Dataset
from .grouping import MOST_COPIES, RowKeys
from .hashes import HASH_RANGE, scrambled

# Beyond this many numbers, the search would take longer than it is worth.
_MOST_NUMBERS = 2**20
# Rows within this share of each column's range are copies of one row, and always stay together.
_NEGLIGIBLE_EXTENT = 1e-4
# Random rows form a few small clusters by chance. Under this share of the rows in clusters, there are none.
_LEAST_CLUSTERED = 0.25
# With fewer sweeps than this, too little is left once some are held out.
_LEAST_SWEEPS = 5
_LEAST_CLUSTERS_PER_COLUMN = 2.5


class Clusters(NamedTuple):
    """For each row in use, on the host.

    Attributes:
        numbers: Its cluster's.
        is_whole: Whether that is held out whole, so that the row stands for a query between the rows.
        is_copy: Whether its cluster is one row, given several times with negligible differences.
        keys: The rows' keys, with such a cluster as one group.
    """

    numbers: np.ndarray
    is_whole: np.ndarray
    is_copy: np.ndarray
    keys: RowKeys

    @classmethod
    def of(cls, data: Dataset, columns: Columns, keys: RowKeys, only_copies: bool = False) -> "Clusters | None":
        """The clusters in the columns that are numbers, if there are any. Finding `only_copies` is much quicker."""
        if data.processes.size > 1 or len(data) * columns.width > _MOST_NUMBERS:
            return None
        points = _unit_points(data, columns)
        if not points.shape[1]:
            return None
        is_swept = np.zeros(len(points), dtype=bool)
        if only_copies:
            _, numbers = group_rows(np.round(points / _NEGLIGIBLE_EXTENT))
        else:
            numbers, is_swept = _with_whole_sweeps(points, query_like_groups(points))
        sizes = np.bincount(numbers)
        if np.mean(sizes[numbers] > 1) < _LEAST_CLUSTERED:
            return None

        least_keys, extents = np.full(len(sizes), HASH_RANGE), np.zeros(len(sizes))
        np.minimum.at(least_keys, numbers, keys.group)
        firsts = np.unique(numbers, return_index=True)[1]
        np.maximum.at(extents, numbers, np.abs(points - points[firsts[numbers]]).max(axis=1))
        cluster_keys = scrambled(least_keys)
        are_copies = (extents > 0) & (extents < _NEGLIGIBLE_EXTENT) & (sizes <= MOST_COPIES)
        is_in_turn = np.argsort(np.argsort(cluster_keys)) % 2 == 0
        # Too few clumps for their columns say nothing of what lies between them. They are levels, as a category has.
        is_in_turn &= is_swept.any() or len(sizes) >= _LEAST_CLUSTERS_PER_COLUMN * points.shape[1]
        is_whole = (is_in_turn | are_copies)[numbers]
        # A design has few sweeps, and all its queries lie between them. Without a map's line, its gap is twice as wide.
        is_whole |= is_swept & (points.shape[1] > 2)
        if not is_whole.any():
            return None
        group = np.where(is_whole, scrambled(cluster_keys)[numbers], keys.group)
        return cls(numbers, is_whole, are_copies[numbers], keys._replace(group=group))


def _with_whole_sweeps(points: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clusters' numbers, once those are joined that sweep one column at the same setting of the others.

    However far apart two such stretches are, one gives away the setting's effect on the other. Also gives a mask of
    the rows that are in a sweep.
    """
    starts = points[np.unique(numbers, return_index=True)[1]]
    is_swept = np.zeros(starts.shape, dtype=bool)
    np.logical_or.at(is_swept, numbers, points != starts[numbers])
    is_sweep = is_swept.sum(axis=1) == 1
    _, sweeps = group_rows(np.where(is_swept, -1.0, starts))
    is_sweep &= np.bincount(sweeps[numbers])[sweeps] <= len(points) / _LEAST_SWEEPS
    joined = np.where(is_sweep, len(starts) + sweeps, np.arange(len(starts)))
    return np.unique(joined, return_inverse=True)[1][numbers], is_sweep[numbers]


def _unit_points(data: Dataset, columns: Columns) -> np.ndarray:
    """The columns along which a query can fall between the rows, each with a range of 1."""
    measured = columns.slope_columns[columns.slope_columns >= 0]
    points = np.concat([on_host(piece)[:, measured] for piece in data.pieces(data.X)]).astype(np.float64)
    least, greatest = points.min(axis=0), points.max(axis=0)
    has_inside = np.any((points > least) & (points < greatest), axis=0)
    return (points - least)[:, has_inside] / (greatest - least)[has_inside]
