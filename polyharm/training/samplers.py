"""Which rows go into each batch of an epoch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._checks import count, positive
from ..backends import ceil_div
from ..backends.placement import on_host

#: A batch's row numbers, and their weights or None.
type Draw = tuple[np.ndarray, np.ndarray | None]


def systematic_draw(cumulative: np.ndarray, draws: int, generator: np.random.Generator) -> np.ndarray:
    """Sorted draws, in which each item appears draws × its chance times on average, and within 1 of that."""
    marks = (np.arange(draws) + generator.random()) / max(draws, 1) * cumulative[-1]
    return np.minimum(np.searchsorted(cumulative, marks, side="right"), len(cumulative) - 1)


class Sampler(ABC):
    """Subclass this to order rows in your own way.

    Attributes:
        only_reorders: Whether an epoch has every row once, with no weights.
    """

    only_reorders = False

    @abstractmethod
    def epoch(self, sizes: Sequence[int], generator: np.random.Generator) -> Iterator[Draw]:
        """One batch of each size. The sizes add up to the number of rows."""


def _cut(order: np.ndarray, sizes: Sequence[int]) -> Iterator[Draw]:
    for start, stop in pairwise(accumulate(sizes, initial=0)):
        yield order[start:stop], None


@dataclass(frozen=True)
class InOrder(Sampler):
    """Every row once, as they lie."""

    only_reorders = True

    def epoch(self, sizes: Sequence[int], generator: np.random.Generator) -> Iterator[Draw]:
        return _cut(np.arange(sum(sizes)), sizes)


@dataclass(frozen=True)
class Shuffled(Sampler):
    """Every row once, in a new order each epoch. The default for arrays in memory."""

    only_reorders = True

    def epoch(self, sizes: Sequence[int], generator: np.random.Generator) -> Iterator[Draw]:
        return _cut(generator.permutation(sum(sizes)), sizes)


@dataclass(frozen=True)
class BlockShuffled(Sampler):
    """Every row once, read in runs. The default for memory-mapped arrays.

    It takes `blocks` runs of `block_rows` rows from all over the file, and shuffles their rows together.
    So the disk is read in runs, and a file sorted by class still gives mixed batches.
    """

    block_rows: int = 256
    blocks: int = 1024
    only_reorders = True

    def __post_init__(self) -> None:
        count("block_rows", self.block_rows)
        count("blocks", self.blocks)

    def epoch(self, sizes: Sequence[int], generator: np.random.Generator) -> Iterator[Draw]:
        n_rows = sum(sizes)
        starts = generator.permutation(ceil_div(n_rows, self.block_rows)) * self.block_rows
        windows = iter(np.array_split(starts, ceil_div(len(starts), self.blocks)))
        waiting = np.empty(0, dtype=np.int64)
        for size in sizes:
            while len(waiting) < size:
                rows = (next(windows)[:, None] + np.arange(self.block_rows)).ravel()
                waiting = np.concat([waiting, generator.permutation(rows[rows < n_rows])])
            yield waiting[:size], None
            waiting = waiting[size:]


class Stratified(Sampler):
    """Every batch draws its share from every group, which cuts the variance between groups.

    Args:
        groups: A label for each row: its cluster (see `cluster_labels`), its class, or the object
            that it is a view of.
        balance: At 0 a group's share follows its size, and at 1 all shares are equal. Rows are weighted
            so that the batch's gradient stays unbiased.
    """

    def __init__(self, groups: Any, balance: float = 0.0) -> None:
        labels = np.asarray(on_host(groups))
        if labels.ndim != 1:
            raise ValueError(f"groups has shape {labels.shape}: give one label for each row.")
        if positive("balance", balance, or_zero=True) > 1:
            raise ValueError(f"balance is {balance}: give a number from 0 to 1.")
        _, self.groups, self._sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self.balance = float(balance)

    def epoch(self, sizes: Sequence[int], generator: np.random.Generator) -> Iterator[Draw]:
        n_rows = len(self.groups)
        if sum(sizes) != n_rows:
            raise ValueError(f"groups has {n_rows} labels for {sum(sizes)} rows: give one for each row.")
        shares = self._sizes ** (1 - self.balance)
        shares = shares / shares.sum()
        weights = self._sizes / n_rows / shares
        order = generator.permutation(len(shares))
        cumulative = np.cumsum(shares[order])
        # Each group hands out its rows in a random cycle, so none repeats before the rest have had a turn.
        cycles = np.lexsort((generator.random(n_rows), self.groups))
        starts = np.cumsum(self._sizes) - self._sizes
        used = np.zeros_like(self._sizes)
        for size in sizes:
            drawn = systematic_draw(cumulative, size, generator)
            group = order[drawn]
            earlier_in_batch = np.arange(size) - np.searchsorted(drawn, drawn)  # draws from the same group
            turn = (used[group] + earlier_in_batch) % self._sizes[group]
            np.add.at(used, group, 1)
            rows = cycles[starts[group] + turn]
            yield rows, weights[group] if self.balance else None
