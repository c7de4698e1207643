"""The rows that a surrogate is fitted to, held whole on the backend."""

from dataclasses import dataclass, replace

import numpy as np

from ..backends import Array, Backend
from ..data.dataset import Dataset
from ..data.assign_folds import NEVER
from ..data.hashes import row_hashes, scrambled
from ..data.splits import Folds

# A row's smoothing is divided by its weight, and must stay within what one system can hold.
_LEAST_WEIGHT = 1e-8


@dataclass(frozen=True, eq=False)
class Runs:
    """k different rows, in random order but with those that no fold holds out first. Arrays are in float64.

    Attributes:
        X: (k, n), on the backend.
        Y: (k, m), encoded, on the backend.
        slopes: (k, m, n), the known derivatives of Y by X, with NaN for the others; or None.
        weights: (k,), of mean 1. This and the rest are on the host.
        groups: (k,). Rows of one group must not predict each other.
        folds: (k,), the fold that holds each row out, or `NEVER`.
        n_learnable: Only so many leading rows may be fitted to. The others are the user's validation rows.
        held: (v,), the row that stands for each of the `Folds`' held-out rows.
    """

    X: Array
    Y: Array
    slopes: Array | None
    weights: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    n_learnable: int
    held: np.ndarray
    backend: Backend

    @classmethod
    def of(cls, folds: Folds, gradients: Array | None, most: int, generator: np.random.Generator) -> "Runs":
        """The held-out rows, and at most `most` others. `gradients` are encoded, with a row for each of X."""
        data, backend = folds.data, folds.data.backend
        others = generator.permutation(np.flatnonzero(folds.fold_of_row == NEVER))[:most]
        positions = np.r_[others, generator.permutation(folds.held_positions)]
        X, Y = _arrays(data.subset(positions))

        # A row that is given twice is one run of twice the weight, and no sign that the targets are exact.
        first, run_of_row = _distinct(X, Y, folds.fold_of_row[positions], backend)
        weights = np.bincount(run_of_row, data.subset(positions).host_weights())
        held = run_of_row[len(others) :][np.argsort(positions[len(others) :])]
        X, Y, positions = backend.take_rows(X, first), backend.take_rows(Y, first), positions[first]
        slopes = None if gradients is None else backend.asarray(data.subset(positions).take(gradients), "float64")
        labels = folds.groups[positions], folds.fold_of_row[positions]
        runs = cls(
            X, Y, slopes, np.maximum(weights / weights.mean(), _LEAST_WEIGHT), *labels, len(first), held, backend
        )
        return runs if folds.given is None else runs._with_validation(folds.given)

    def _with_validation(self, given: Dataset) -> "Runs":
        xp, (X, Y), count = self.backend.xp, _arrays(given), len(given)
        return replace(
            self,
            X=xp.concat([self.X, X]),
            Y=xp.concat([self.Y, Y]),
            weights=np.r_[self.weights, np.maximum(given.host_weights(), _LEAST_WEIGHT)],
            groups=np.r_[self.groups, self.groups.max() + 1 + np.arange(count)],
            folds=np.r_[self.folds, np.zeros(count, dtype=self.folds.dtype)],
            held=self.n_learnable + np.arange(count),
        )

    @property
    def n_folds(self) -> int:
        """The number of folds that hold out any row."""
        return int(self.folds.max()) + 1

    @property
    def n_outputs(self) -> int:
        """m."""
        return self.Y.shape[1]

    def training(self, fold: int | None) -> np.ndarray:
        """The rows that a fold may learn from; with None, all that may be learned from."""
        rows = np.arange(self.n_learnable)
        return rows if fold is None else rows[self.folds[rows] != fold]

    def validation(self, fold: int) -> np.ndarray:
        """The rows that a fold holds out."""
        return np.flatnonzero(self.folds == fold)

    def of_output(self, output: int) -> "Runs":
        """The same rows with one of their outputs."""
        kept = slice(output, output + 1)
        return replace(self, Y=self.Y[:, kept], slopes=None if self.slopes is None else self.slopes[:, kept, :])


def _arrays(data: Dataset) -> tuple[Array, Array]:
    X, y = data.gathered()
    return data.backend.asarray(X, "float64"), data.backend.asarray(data.encode(y), "float64")


def _distinct(X: Array, Y: Array, folds: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows of one fold, in their order, and the set of each row."""
    hashes = row_hashes([backend.xp.concat([X, Y], axis=1)], salt=0) ^ scrambled(folds.astype(np.int64) + 1)
    _, first, sets = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[sets]
