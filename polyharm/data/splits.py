"""The folds that every way of fitting shares, so that their held-out predictions can be compared."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..backends import Array
from .assign_folds import NEVER, deal
from .clusters import Clusters
from .dataset import Dataset
from .grouping import RowKeys
from .level_effects import apart


@dataclass(frozen=True, eq=False)
class Folds:
    """Each fold holds out rows of its own. A model that is fitted to a fold's `training` rows predicts those.

    There are v held-out rows in all. Their order is that of `held`, with one process's after another's. Arrays of
    length v are on the host and the same on every process.

    Attributes:
        data: The rows to learn from.
        keys: Their hashes.
        n_folds: At least 1, even if no row is held out.
        fold_of_row: For each row of `data`, the fold that holds it out, or `NEVER`.
        given: The user's own rows to validate on. With them there is one fold, which trains on all of `data`.
        clusters: If the rows have any.
    """

    data: Dataset
    keys: RowKeys
    n_folds: int
    fold_of_row: np.ndarray
    given: Dataset | None = None
    clusters: Clusters | None = None

    @classmethod
    def of(
        cls,
        data: Dataset,
        keys: RowKeys,
        n_folds: int,
        share: float,
        free: np.ndarray | None = None,
        clusters: Clusters | None = None,
    ) -> "Folds":
        """Up to `n_folds` folds that hold out a `share` of the rows between them, from those that are `free`."""
        if share == 0:
            return cls.unsplit(data, keys)
        fold_of_row = deal(data, keys, n_folds, share, free)
        n_folds = max(data.processes.gather(int(fold_of_row.max()))) + 1
        sizes = np.bincount(fold_of_row[fold_of_row != NEVER], minlength=n_folds)
        # Every process takes part in each step and each validation, so it needs rows on both sides.
        usable = n_folds > 0 and sizes.min() > 0 and sizes.max() < len(data)
        if not all(data.processes.counts(bool(usable))):
            return cls.unsplit(data, keys)
        return cls(data, keys, n_folds, fold_of_row, clusters=clusters)

    @classmethod
    def unsplit(cls, data: Dataset, keys: RowKeys, given: Dataset | None = None) -> "Folds":
        """One fold that trains on every row, and validates on the `given` ones or on none."""
        return cls(data, keys, 1, np.full(len(data), NEVER, dtype=np.int8), given)

    def only(self, fold: int) -> "Folds":
        """One of the folds, as the only one."""
        return replace(self, n_folds=1, fold_of_row=np.where(self.fold_of_row == fold, 0, NEVER).astype(np.int8))

    def training(self, fold: int) -> Dataset:
        """The rows that a fold may learn from. No encoding of their columns has seen a held-out target."""
        return self._sides[fold][0]

    def validation(self, fold: int) -> Dataset | None:
        """The rows that a fold holds out, if there are any."""
        return self._sides[fold][1]

    @cached_property
    def _sides(self) -> list[tuple[Dataset, Dataset | None]]:
        if self.given is not None or not self.n_held:
            return [(self.data, self.given)]
        masks = (self.fold_of_row == fold for fold in range(self.n_folds))
        return [apart(self.data.subset(~is_held), self.data.subset(is_held)) for is_held in masks]

    @cached_property
    def held_positions(self) -> np.ndarray:
        """The positions in `data` of this process's held-out rows, in order. It is empty with `given` rows."""
        return np.flatnonzero(self.fold_of_row != NEVER)

    @cached_property
    def held(self) -> Dataset:
        """This process's held-out rows."""
        return self.data.subset(self.held_positions) if self.given is None else self.given

    @cached_property
    def fold_of_held(self) -> np.ndarray:
        """(v,)."""
        own = self.fold_of_row[self.held_positions] if self.given is None else np.zeros(len(self.given), np.int8)
        return self.data.joined(own)

    @property
    def n_held(self) -> int:
        """v."""
        return len(self.fold_of_held)

    @cached_property
    def targets(self) -> np.ndarray:
        """The held-out rows' encoded targets, (v, s) in float64."""
        held = self.held
        return held.joined(held.backend.to_host(held.encode(held.take(held.y))).astype(np.float64))

    def known_errors(self, errors: np.ndarray) -> np.ndarray:
        """Held-out errors (v, s, ...), in which those of known targets stand in for those of filled ones."""
        known, errors = self.held.joined(self.held.known(errors.shape[1])), errors.copy()
        for output in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
            gaps = np.flatnonzero(~known[:, output])
            errors[gaps, output] = errors[np.resize(np.flatnonzero(known[:, output]), len(gaps)), output]
        return errors

    @cached_property
    def weights(self) -> np.ndarray:
        """The held-out rows' weights (v,), of mean 1."""
        weights = self.held.joined(self.held.host_weights())
        return weights / weights.mean()

    @cached_property
    def groups(self) -> np.ndarray:
        """For each row of `data`, the number of its group, from 0. Rows of one group are in one fold."""
        return np.unique(self.keys.group, return_inverse=True)[1]

    @cached_property
    def held_groups(self) -> np.ndarray:
        """For each held-out row, the number of its group among those held out, (v,)."""
        if self.given is not None:
            return np.arange(self.n_held)
        return np.unique(self.data.joined(self.keys.group[self.held_positions]), return_inverse=True)[1]

    def agreed(self, value: Any) -> Any:
        """The first process's `value`, for results that processors may round differently."""
        return self.data.agreed(value)

    def predictions(self, predict: Callable[[int, Array], Array]) -> np.ndarray:
        """A candidate's held-out predictions (v, s). ``predict(fold, rows)`` gives a fold's for a chunk of X."""
        backend, result = self.data.backend, np.empty_like(self.targets)
        for fold in range(self.n_folds):
            rows = self.validation(fold)
            assert rows is not None
            pieces = rows.pieces(rows.X, width=max(256, rows.X.shape[1]))
            own = np.concat([backend.to_host(predict(fold, piece)) for piece in pieces])
            result[self.fold_of_held == fold] = rows.joined(own)
        return result
