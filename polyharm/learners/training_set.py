"""The rows of the learners that need them whole on the backend, in float64."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..backends import Array, Backend, spans
from ..data.assign_folds import NEVER
from ..data.dataset import Dataset
from ..data.hashes import row_hashes, scrambled
from ..data.splits import Folds
from ..terms.term import Term
from .task import Task
from .unit_columns import UnitColumns

# A row's smoothing is divided by its weight, and must stay within what one system can hold.
_LEAST_WEIGHT = 1e-8
_LEAST_WHOLE = 0.7
# Gaps are rare in up to this share of the rows. Their mean target is clearly unusual at so many standard errors.
_RARE_GAPS, _CLEAR_SHIFT = 0.08, 3.5
# The usual set has up to so many rows besides the held-out ones, and fewer if they would hold so many numbers.
_MOST_ROWS, _FEWEST_ROWS, _MOST_NUMBERS = 40_000, 4000, 2**22


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """k different rows: first those that no fold holds out, in random order, and then whole groups in random order.

    Attributes:
        X: (k, n), on the backend.
        Y: (k, m), encoded, on the backend.
        slopes: (k, m, n), the known derivatives of Y by X, with NaN for the others; or None.
        weights: (k,), of mean 1. This and the rest are on the host.
        known: (k, m), which of Y were given, and not filled in.
        is_whole: (k,), which rows have nothing that was filled in.
        groups: (k,). Rows of one group must not predict each other.
        clusters: (k,). Rows of one cluster lie far closer to each other than a query will to them.
        folds: (k,), the fold that holds each row out, or `NEVER`.
        n_learnable: Only so many leading rows may be fitted to. The others are the user's validation rows.
        held: (v,), the row that stands for each of the `Folds`' held-out rows.
        idle_columns: The numbers of the columns that no row with any weight varies.
    """

    X: Array
    Y: Array
    slopes: Array | None
    weights: np.ndarray
    known: np.ndarray
    is_whole: np.ndarray
    groups: np.ndarray
    clusters: np.ndarray
    folds: np.ndarray
    n_learnable: int
    held: np.ndarray
    backend: Backend
    idle_columns: tuple[int, ...] = ()

    @classmethod
    def of(cls, task: Task, folds: Folds, most: int) -> "TrainingSet":
        """The held-out rows, and at most `most` others."""
        data, backend, generator = folds.data, task.backend, np.random.default_rng(task.config.seed)
        others = generator.permutation(np.flatnonzero(folds.fold_of_row == NEVER))[:most]
        by_group = np.argsort(scrambled(folds.keys.group[folds.held_positions]), kind="stable")
        positions = np.r_[others, folds.held_positions[by_group]]
        X, Y = _arrays(data.subset(positions))

        # A row that is given twice is one of twice the weight, and no sign that the targets are exact.
        first, distinct_of_row = _distinct(X, Y, folds, positions)
        weights = np.bincount(distinct_of_row, data.subset(positions).host_weights())
        held = distinct_of_row[len(others) :][np.argsort(by_group)]
        positions = positions[first]
        slopes = None
        if task.gradients is not None:
            slopes = backend.asarray(data.subset(positions).take(task.gradients), "float64")
        rows = cls(
            backend.take_rows(X, first),
            backend.take_rows(Y, first),
            slopes,
            np.maximum(weights / weights.mean(), _LEAST_WEIGHT),
            data.subset(positions).known(task.n_outputs),
            data.subset(positions).known(data.y.shape[1]).all(axis=1),
            folds.groups[positions],
            positions if folds.clusters is None else folds.clusters.numbers[positions],
            folds.fold_of_row[positions],
            len(first),
            held,
            backend,
        )
        if task.columns.encoding is not None:
            rows = rows._without_stray_gaps(np.flatnonzero(task.columns.encoding.is_of_kind("gap")))
        return rows if folds.given is None else rows._with_validation(folds.given)

    def _without_stray_gaps(self, indicators: np.ndarray) -> "TrainingSet":
        """With no say for a few rows that lack a number, unless their targets show that a gap means something.

        Such a row lies at a place that it was only given, and a function through it would swing far to get there.
        """
        if not len(indicators):
            return self
        has_gap = self.backend.to_host(self.backend.take_columns(self.X, indicators)).any(axis=1)
        if not 0 < has_gap.mean() <= _RARE_GAPS:
            return self
        Y = self.backend.to_host(self.Y)
        shifts = np.abs(Y[has_gap].mean(axis=0) - Y.mean(axis=0))
        if np.any(shifts > _CLEAR_SHIFT * Y.std(axis=0) / has_gap.sum() ** 0.5):
            return self
        weights, known = np.where(has_gap, _LEAST_WEIGHT, self.weights), self.known & ~has_gap[:, None]
        return replace(self, weights=weights, known=known, idle_columns=tuple(indicators.tolist()))

    def _with_validation(self, given: Dataset) -> "TrainingSet":
        xp, (X, Y), count = self.backend.xp, _arrays(given), len(given)
        return replace(
            self,
            X=xp.concat([self.X, X]),
            Y=xp.concat([self.Y, Y]),
            weights=np.r_[self.weights, np.maximum(given.host_weights(), _LEAST_WEIGHT)],
            known=np.r_[self.known, given.known(self.n_outputs)],
            is_whole=np.r_[self.is_whole, np.ones(count, dtype=bool)],
            groups=np.r_[self.groups, self.groups.max() + 1 + np.arange(count)],
            clusters=np.r_[self.clusters, self.clusters.max() + 1 + np.arange(count)],
            folds=np.r_[self.folds, np.zeros(count, dtype=self.folds.dtype)],
            held=self.n_learnable + np.arange(count),
        )

    @property
    def n_folds(self) -> int:
        """The number of folds that hold out any row."""
        return int(self.folds.max()) + 1

    @cached_property
    def n_whole_clusters(self) -> int:
        """How many clusters are held out whole, and so show the errors between rows. A lone row is one."""
        n_groups = self.groups.max() + 1
        clusters = np.unique(self.clusters * n_groups + self.groups) // n_groups  # once for each of its groups
        return max(1, int(np.sum(np.unique_counts(clusters).counts == 1)))

    @property
    def n_outputs(self) -> int:
        """m."""
        return self.Y.shape[1]

    @cached_property
    def spread(self) -> float:
        """The root of the sum of the targets' variances."""
        xp = self.backend.xp
        return float(xp.sum(xp.var(self.Y, axis=0))) ** 0.5 or 1.0

    def split(self, turn: int, n_turns: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows to learn from and those to hold out, for one of `n_turns` models that share the folds out."""
        is_held = (self.folds != NEVER) & (self.folds % n_turns == turn)
        return np.flatnonzero(~is_held[: self.n_learnable]), np.flatnonzero(is_held)

    def teachers(self, chosen: np.ndarray) -> np.ndarray:
        """Those of some rows to learn a setting from. A curve that breaks off is seldom like the others."""
        whole = chosen[self.is_whole[chosen]]
        return whole if len(whole) >= _LEAST_WHOLE * len(chosen) else chosen

    def of_part(self, part: slice) -> "TrainingSet":
        """The same rows with some of their outputs."""
        slopes = None if self.slopes is None else self.slopes[:, part, :]
        return replace(self, Y=self.Y[:, part], slopes=slopes, known=self.known[:, part])

    def values_of(self, terms: tuple[Term, ...], rows: np.ndarray) -> Array:
        """The sum (rows, m) of some terms at some of the rows."""
        backend = self.backend
        total = backend.xp.zeros((len(rows), self.n_outputs), dtype=self.Y.dtype, device=backend.device)
        X = backend.take_rows(self.X, rows)
        for term in terms:
            pieces = spans(len(rows), term.chunk_rows)
            total = total + backend.xp.concat([term.outputs(X[span, :], "float64") for span in pieces])
        return total


class TrainingSets:
    """A task's training set and its columns, which are made once, when a learner first asks."""

    def __init__(self, task: Task, folds: Folds) -> None:
        self._task, self._folds = task, folds

    @cached_property
    def rows(self) -> TrainingSet:
        """The usual set, with all the outputs."""
        task = self._task
        affordable = max(_FEWEST_ROWS, _MOST_NUMBERS // (task.data.X.shape[1] + task.n_outputs))
        return TrainingSet.of(task, self._folds, round(min(_MOST_ROWS, affordable) * task.config.effort**0.5))

    @cached_property
    def columns(self) -> UnitColumns:
        """The columns that those learners use."""
        rows = self.rows
        return UnitColumns.of(
            self._task, rows.X[: rows.n_learnable, :], rows.Y[: rows.n_learnable, :], rows.idle_columns
        )


def _arrays(data: Dataset) -> tuple[Array, Array]:
    X, y = data.gathered()
    return data.backend.asarray(X, "float64"), data.backend.asarray(data.encode(y), "float64")


def _distinct(X: Array, Y: Array, folds: Folds, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows of one fold, in their order, and the set of each row."""
    places = row_hashes([X], salt=0)
    if folds.clusters is not None:
        places = np.where(folds.clusters.is_copy[positions], scrambled(folds.clusters.numbers[positions]), places)
    hashes = places ^ row_hashes([Y], salt=1) ^ scrambled(folds.fold_of_row[positions].astype(np.int64) + 1, salt=2)
    _, first, sets = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[sets]
