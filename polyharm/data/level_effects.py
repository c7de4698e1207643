"""Encodes a category of many levels by each level's number of rows, and its effect on the targets.

An effect is the level's mean of what the other columns leave, drawn towards 0, as in ridge regression on indicators.
No row's encoding has seen its own target: a row that is trained on gets the statistics of the other folds.
scikit-learn's TargetEncoder takes no weights, and can't add up the rows of several processes.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import Ridge

from ..backends import spans
from ..backends.placement import on_host
from ..features.columns import Columns, EncodedRows
from ..features.columns.encoding import FEATURE_KINDS, Encoding, Feature
from ..features.columns.learning import MOST_INDICATORS
from ..features.fit_scaling import reciprocal
from .dataset import Dataset

_FOLDS = 10
_MOST_TARGETS = 16
# The categories take turns to learn what the others leave, so many times.
_SWEEPS = 4
_SLOPE_ROWS, _CHUNK_ELEMENTS = 4000, 2**18
# An unseen level gets the count that this share of the rows lie below, so the model has met it.
_RAREST_SHARE = 0.05
# A level's mean is drawn towards the overall mean as if by this many rows.
_LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS = 1e-3, 1000.0


@dataclass(frozen=True, eq=False)
class _OutOfFold(EncodedRows):
    """Rows that bring their own statistics, as further columns of `values`.

    Attributes:
        columns: Those of the model, whose "lookup" features these columns stand in for.
        folds: (r,): each row's fold.
    """

    columns: Columns
    folds: np.ndarray


def with_lookups(columns: Columns, n_outputs: int) -> Columns:
    """The columns, with blank features for the statistics of each category of many levels."""
    assert columns.encoding is not None
    lookups, start = [], 0
    for owner, column in columns.kinds.items():
        if len(column.levels) > MOST_INDICATORS:  # beside an indicator for every level, they only add noise
            for _ in range(1 + min(n_outputs, _MOST_TARGETS)):
                lookups.append(Feature("lookup", owner, 0.0, start))
                start += len(column.levels)
    if not lookups:
        return columns
    return replace(columns, encoding=Encoding.of(columns.encoding.features + lookups, np.zeros(start)))


def out_of_fold(columns: Columns, data: Dataset, group_keys: np.ndarray) -> tuple[Columns, Dataset]:
    """The columns with the statistics of all these rows, and the rows with those of their other folds.

    Rows in use that have the same one of the `group_keys` are in one fold.
    """
    if columns.encoding is None or not len(columns.encoding.table):
        return columns, data
    folds = np.zeros(data.X.shape[0], dtype=np.int64)
    folds[slice(None) if data.rows is None else data.rows] = group_keys % _FOLDS
    encoding, matrix = _encoded(columns, data.X.values, folds, data)
    return replace(columns, encoding=encoding), replace(data, X=matrix)


def apart(training: Dataset, held: Dataset) -> tuple[Dataset, Dataset]:
    """Two subsets of a task's rows, with encodings that have seen only the targets of `training`."""
    shared = training.X
    if not isinstance(shared, _OutOfFold) or held.X is not shared:
        return training, held
    _, matrix = _encoded(shared.columns, shared.values[:, : shared.columns.count], shared.folds, training)
    return replace(training, X=matrix), replace(held, X=matrix)


def _encoded(columns: Columns, values: np.ndarray, folds: np.ndarray, seen: Dataset) -> tuple[Encoding, _OutOfFold]:
    """The encoding with the statistics of the rows that `seen` uses, and the matrix of all the rows."""
    encoding = columns.encoding
    assert encoding is not None
    is_lookup, fills = encoding.is_of_kind("lookup"), encoding.fills.copy()
    weights, targets = _weights_and_targets(seen)
    owners_of_effects = list(dict.fromkeys(encoding.owners[is_lookup].tolist()))
    own_targets = _what_the_others_leave(columns, owners_of_effects, values, seen, weights, targets)

    table, by_row, start = [], [], 0
    for owner, left in zip(owners_of_effects, own_targets, strict=True):
        n_levels = len(columns.kinds[owner].levels)
        of_levels, of_rows = _level_statistics(values[:, owner], n_levels, folds, seen, weights, left)
        by_row.append(of_rows)

        # After a warm start, a level keeps what it had if that came from more rows.
        new = of_levels.T
        old = encoding.table[start : start + new.size].reshape(new.shape)
        table.append(np.where(new[0] >= old[0], new, old).ravel())
        start += new.size

        count_feature = np.argmax(is_lookup & (encoding.owners == owner))
        fills[count_feature] = seen.agreed(np.quantile(np.nan_to_num(seen.take(of_rows[:, 0])), _RAREST_SHARE))

    kinds, owners = encoding.kinds.copy(), encoding.owners.copy()
    kinds[is_lookup] = FEATURE_KINDS.index("value")
    owners[is_lookup] = columns.count + np.arange(is_lookup.sum())
    matrix = _OutOfFold(
        np.hstack([values, *by_row]), Encoding(kinds, owners, fills, encoding.constants), columns, folds
    )
    return replace(encoding, fills=fills, table=np.concat(table)), matrix


def _what_the_others_leave(
    columns: Columns, owners: list[int], values: np.ndarray, seen: Dataset, weights: np.ndarray, targets: np.ndarray
) -> list[np.ndarray]:
    """For each of the categories `owners`: the targets less the other columns' parts in an additive model."""
    used = values if seen.rows is None else values[seen.rows]
    parts, residuals = [np.zeros_like(targets) for _ in owners], targets
    for _ in range(_SWEEPS):
        for position, owner in enumerate(owners):
            left, n_levels = residuals + parts[position], len(columns.kinds[owner].levels)
            parts[position] = _effects_at_rows(used[:, owner], n_levels, seen, weights, left)
            residuals = left - parts[position]
        residuals = residuals - _linear_part(columns, owners, used, seen, weights, residuals)
    return [residuals + part for part in parts]


def _effects_at_rows(
    values: np.ndarray, n_levels: int, seen: Dataset, weights: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    is_listed, levels = ~np.isnan(values), np.nan_to_num(values).astype(np.int64)
    weights = weights * is_listed
    totals = seen.total(_sums(levels, n_levels, weights, targets))
    effects = _statistics(totals, _prior_rows(totals, seen.total(weights @ targets**2)))[:, 1:]
    return effects[levels] * is_listed[:, None]


def _linear_part(
    columns: Columns, owners: list[int], values: np.ndarray, seen: Dataset, weights: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """What ridge regression on the other columns' features explains of the targets."""
    assert columns.encoding is not None
    features = [feature for feature in columns.encoding.features if feature.owner not in owners]
    if not features:
        return np.zeros_like(targets)
    encoding, some = Encoding.of(features), seen.sample_positions(_SLOPE_ROWS, np.random.default_rng(0))
    X, y, w = (seen.joined(part) for part in (encoding.apply(values[some]), targets[some], weights[some]))
    centre, spread = np.average(X, axis=0, weights=w), X.std(axis=0)
    units = reciprocal(spread * (np.ptp(X, axis=0) > 0))
    slopes = Ridge(alpha=len(features)).fit((X - centre) * units, y, w).coef_.reshape(y.shape[1], -1).T
    pieces = spans(len(values), max(1, _CHUNK_ELEMENTS // len(features)))
    return np.concat([(encoding.apply(values[span]) - centre) * units @ slopes for span in pieces])


def _level_statistics(
    values: np.ndarray, n_levels: int, folds: np.ndarray, seen: Dataset, weights: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One column's statistics (levels, 1 + targets), and those (r, 1 + targets) of each row outside its fold."""
    used = np.arange(len(values)) if seen.rows is None else seen.rows
    is_listed = ~np.isnan(values)
    levels, weights = np.nan_to_num(values).astype(np.int64), weights * is_listed[used]
    sums = seen.total(_sums(folds[used] * n_levels + levels[used], _FOLDS * n_levels, weights, targets))
    sums = sums.reshape(_FOLDS, n_levels, -1)
    totals = sums.sum(axis=0)
    prior_rows = _prior_rows(totals, seen.total(weights @ targets**2))

    known = totals[levels]
    known[used] -= sums[folds[used], levels[used]]
    return _statistics(totals, prior_rows), np.where(is_listed[:, None], _statistics(known, prior_rows), np.nan)


def _weights_and_targets(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """For the rows in use, on the host: their weights (r,), and their centred targets (r, at most 16)."""
    targets = np.concat([_few(on_host(data.encode(piece))) for piece in data.pieces(data.y, width=1024)])
    weights = np.ones(len(data)) if data.weights is None else on_host(data.take(data.weights))
    return weights, targets - data.total(weights @ targets) / data.total(weights.sum())


def _few(targets: np.ndarray) -> np.ndarray:
    """Many targets are mixed at random, which keeps the distances between levels' means."""
    if targets.shape[1] <= _MOST_TARGETS:
        return targets.astype(np.float64)
    return targets @ np.random.default_rng(0).standard_normal((targets.shape[1], _MOST_TARGETS))


def _sums(cells: np.ndarray, n_cells: int, weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(cells, 1 + targets): the sums of the weights, and of the weighted targets."""
    return np.stack([np.bincount(cells, part, n_cells) for part in (weights, *(weights * targets.T))], axis=1)


def _prior_rows(totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """For each target, its variance within levels over that between them, as in a one-way analysis of variance."""
    present = totals[totals[:, 0] > 0]
    sizes, sums = present[:, 0], present[:, 1:]
    n_rows, n_levels = sizes.sum(), len(sizes)
    if n_levels < 2 or n_rows <= n_levels:
        return np.ones(len(squares))
    explained = np.sum(sums**2 / sizes[:, None], axis=0)
    within = (squares - explained) / (n_rows - n_levels)
    between = (explained - (n_levels - 1) * within) / (n_rows - sizes @ sizes / n_rows)
    return np.clip(within / np.maximum(between, 1e-12), _LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS)


def _statistics(sums: np.ndarray, prior_rows: np.ndarray) -> np.ndarray:
    """Sums (k, 1 + targets) -> the logarithm of the count, and the shrunken means. With no rows, all are 0."""
    sizes = sums[:, :1]
    return np.hstack([np.log1p(sizes), sums[:, 1:] / (sizes + prior_rows)])
