"""Deals groups of rows out to folds, evenly over the targets."""

from typing import NamedTuple

import numpy as np

from ..backends import home_of
from ..backends.placement import on_host
from .dataset import Dataset
from .grouping import RowKeys
from .hashes import HASH_RANGE

#: The fold of a row that no fold holds out.
NEVER = -1
# Beyond this many rows, most are ruled out by their keys alone.
_MOST_ROWS_TO_SORT = 100_000
# Without a group that has more of the rows than this, too few would be left to learn from.
_LARGEST_SHARE = 2 / 3


class _Groups(NamedTuple):
    """Groups over all processes, in the order of their keys.

    Attributes:
        keys: Their keys.
        sizes: Their numbers of rows.
        targets: The rarest class in each, or the first target of one of its rows.
        free: Whether each may be held out.
    """

    keys: np.ndarray
    sizes: np.ndarray
    targets: np.ndarray
    free: np.ndarray


def deal(data: Dataset, keys: RowKeys, n_folds: int, share: float, free: np.ndarray | None = None) -> np.ndarray:
    """The fold that holds out each row in use, or `NEVER`.

    Args:
        n_folds: The most folds. With few groups there are fewer, numbered from 0.
        share: The share of the rows, and of each class, that the folds hold out between them.
        free: A mask of the rows that may be held out; all if None.
    """
    n_rows = data.total_rows()
    reach = 1.0 if keys.labelled else min(1.0, max(_MOST_ROWS_TO_SORT / n_rows, 1.2 * share))
    positions = np.flatnonzero(keys.group <= int(reach * HASH_RANGE))
    own_keys = keys.group[positions]
    own_free = np.ones(len(positions), dtype=bool) if free is None else free[positions]
    groups = _groups(data.subset(positions), own_keys, own_free)

    has_classes = data.y.ndim == 1
    strata = groups.targets if has_classes else np.zeros(len(groups.keys), dtype=np.int64)
    chosen = _chosen(groups, strata, share / reach, spare_one=n_folds == 1)
    # In this order, each fold gets its part of every class, and of the large and small groups and targets.
    order = chosen[np.lexsort((groups.targets[chosen], -groups.sizes[chosen], strata[chosen]))]
    fold_of_group = np.full(len(groups.keys), NEVER, dtype=np.int8)
    fold_of_group[order] = np.arange(len(order)) % n_folds

    folds = np.full(len(data), NEVER, dtype=np.int8)
    folds[positions] = fold_of_group[np.searchsorted(groups.keys, own_keys)]
    return folds


def _groups(data: Dataset, keys: np.ndarray, free: np.ndarray) -> _Groups:
    has_classes = data.y.ndim == 1
    targets = data.take(data.y if has_classes else data.y[:, 0])
    targets = data.joined(on_host(home_of(targets).asarray(targets, "int32" if has_classes else "float64")))
    keys, free = data.joined(keys), data.joined(free)
    precedence = np.bincount(targets)[targets] if has_classes else targets
    order = np.lexsort((targets, precedence, keys))
    distinct, firsts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    return _Groups(distinct, sizes, targets[order[firsts]], free[order[firsts]])


def _chosen(groups: _Groups, strata: np.ndarray, share: float, *, spare_one: bool) -> np.ndarray:
    """The numbers of the groups to hold out: in each stratum, the free ones with the least keys."""
    chosen, spares = [np.zeros(0, dtype=np.int64)], []
    is_most_rows = groups.sizes > _LARGEST_SHARE * groups.sizes.sum()
    by_stratum = np.argsort(strata, kind="stable")
    for members in np.split(by_stratum, np.flatnonzero(np.diff(strata[by_stratum])) + 1):
        if len(members) < 2:
            continue  # no model could learn a class whose only group is held out
        free = members[groups.free[members] & ~is_most_rows[members]]
        midpoints = np.cumsum(groups.sizes[free]) - groups.sizes[free] / 2
        within = free[midpoints <= share * groups.sizes[members].sum()]
        chosen.append(within[: len(members) - 1] if spare_one else within)
        spares.extend(free[:1])
    numbers = np.concat(chosen)
    return numbers if len(numbers) else np.array(spares[:1], dtype=np.int64)
