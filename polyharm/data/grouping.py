"""Which rows must stay on one side of a split: equal rows of X, and rows of one of the user's groups."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..backends import Array
from .dataset import Dataset
from .hashes import row_hashes, scrambled

# A row of X is a level if it occurs more often than this, or if it is over a twentieth of the rows and no mere pair.
MOST_COPIES = 20
_LEVEL_SHARE, _LEAST_LEVEL_COUNT = 0.05, 5


class RowKeys(NamedTuple):
    """Seeded hashes for the rows in use, on the host. They don't depend on the rows' order.

    Attributes:
        own: Of the row's label if the user gave groups, and otherwise of the row. Other rows don't change it.
        group: The least `own` among the rows that must stay with this one.
        labelled: Whether the user gave groups.
    """

    own: np.ndarray
    group: np.ndarray
    labelled: bool


def row_keys(data: Dataset, values: Array, labels: np.ndarray | None, seed: int) -> RowKeys:
    """The keys of the rows in use.

    Args:
        values: Every row of X, before its columns are encoded.
        labels: The hashes of the user's groups, for every row of X.
    """
    # Pieces of a sixteenth of the usual size stay in the cache.
    by_row = _with_levels_parted(data, row_hashes(data.pieces(values, width=16 * values.shape[1]), seed))
    if labels is None:
        return RowKeys(by_row, by_row, labelled=False)
    by_label = scrambled(data.take(labels), seed)
    return RowKeys(by_label, _linked(data, by_label, by_row), labelled=True)


def _with_levels_parted(data: Dataset, hashes: np.ndarray) -> np.ndarray:
    """The hashes, with one of its own for each occurrence of a level.

    A row that occurs very often is no copy, but a level of columns that take few values. New rows will equal it too, so
    holding it out whole would test a task that the model never meets, and find that nothing can be learned.
    """
    most_copies = min(MOST_COPIES, max(_LEAST_LEVEL_COUNT - 1, int(_LEVEL_SHARE * len(hashes))))
    ordered = np.sort(hashes)
    levels = np.unique(ordered[most_copies:][ordered[most_copies:] == ordered[:-most_copies]])
    if len(levels) == 0:
        return hashes
    positions = np.flatnonzero(np.isin(hashes, levels))
    with_target = hashes[positions] ^ row_hashes(data.subset(positions).pieces(data.y, width=64), data.processes.rank)
    order = np.argsort(with_target, kind="stable")
    with_target = with_target[order]
    occurrence = np.arange(len(order)) - np.searchsorted(with_target, with_target)
    hashes[positions[order]] = scrambled(with_target, occurrence)
    return hashes


def _linked(data: Dataset, by_label: np.ndarray, by_row: np.ndarray) -> np.ndarray:
    """For each row, the least key of the user's groups that equal rows link its own to."""
    labels, label_numbers = np.unique(data.joined(by_label), return_inverse=True)
    _, first_rows, row_numbers = np.unique(data.joined(by_row), return_index=True, return_inverse=True)
    if len(labels) < 2:
        raise ValueError("groups has only one label, so no group can be held out: give two or more, or leave it out.")
    links = label_numbers, label_numbers[first_rows[row_numbers]]
    graph = coo_array((np.ones(len(label_numbers), dtype=bool), links), shape=(len(labels), len(labels)))
    _, components = connected_components(graph, directed=False)
    # Rows that many groups happen to share can chain them all together, which would leave nothing to hold out.
    largest = np.bincount(components[label_numbers]).max()
    if largest > max(len(label_numbers) / 2, int(np.bincount(label_numbers).max())):
        return by_label
    _, first_labels = np.unique(components, return_index=True)
    return labels[first_labels[components[np.searchsorted(labels, by_label)]]]
