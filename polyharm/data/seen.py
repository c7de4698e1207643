"""A bounded record of the rows that a model has trained on, so that a warm start can validate on others."""

from dataclasses import dataclass

import numpy as np

from .dataset import Dataset
from .grouping import RowKeys
from .hashes import HASH_RANGE

_MOST_KEYS = 4096


@dataclass(frozen=True, eq=False)
class Seen:
    """The least keys of the rows trained on. Splits hold out rows with low keys, so these are the ones that matter.

    Attributes:
        keys: Sorted. They are all the keys below `limit` that were trained on.
        limit: A row whose key is this or more may have been trained on.
        labelled: Whether they are the keys of the user's groups, which can't be compared with those of rows.
    """

    keys: np.ndarray
    limit: int
    labelled: bool

    @classmethod
    def nothing(cls, labelled: bool) -> "Seen":
        """The record of a model that has not been trained."""
        return cls(np.zeros(0, dtype=np.int64), HASH_RANGE, labelled)

    @property
    def count(self) -> int:
        """About how many rows or groups were trained on."""
        return round(len(self.keys) * HASH_RANGE / self.limit)

    def including(self, data: Dataset, keys: RowKeys, trained: np.ndarray | slice = slice(None)) -> "Seen | None":
        """The record after training on some of the rows. None if it can no longer tell."""
        if keys.labelled != self.labelled:
            return None
        merged = _least_distinct(np.r_[self.keys, data.joined(_least_distinct(keys.own[trained]))])
        limit = min(self.limit, int(merged[_MOST_KEYS])) if len(merged) > _MOST_KEYS else self.limit
        return Seen(merged[merged < limit], limit, self.labelled)

    def unseen(self, data: Dataset, keys: RowKeys) -> np.ndarray:
        """A mask of the rows of which it is certain that neither they nor their groups were trained on."""
        if keys.labelled != self.labelled:
            return np.zeros(len(data), dtype=bool)
        suspect = (keys.own >= self.limit) | np.isin(keys.own, self.keys)
        if not keys.labelled:
            return ~suspect
        return ~np.isin(keys.group, data.joined(np.unique(keys.group[suspect])))


def _least_distinct(keys: np.ndarray) -> np.ndarray:
    """One more than are kept, in order. `np.unique` would build a hash set, of many times the keys' size."""
    ordered = np.sort(keys)
    is_first = np.ones(len(ordered), dtype=bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first][: _MOST_KEYS + 1].copy()
