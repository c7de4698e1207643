"""Chooses the features of each column of training data. Only statistics of the rows come to the host."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...backends import Array, Backend, ceil_div, home_of, spans
from ...backends.placement import first_nonfinite
from ...training.processes import Processes
from .clock import DAY, YEAR
from .column import NUMBER, Column
from .columns import Columns
from .encoding import Encoding, Feature
from .levels import MOST_INDICATORS
from .names import names_of
from .survey import survey
from .table import Matrix, open_table

_LEAST_ROWS_OF_LEVEL, _RARE_SHARE = 5, 0.01
_MEDIAN_ROWS = 512
_CHUNK_ELEMENTS = 2**20
# A quarter of a period apart: a cosine and a sine.
_PHASES = (0.0, 0.25)


def learn_columns(X: Any, backend: Backend, processes: Processes, *, more_to_come: bool) -> tuple[Columns, Matrix]:
    """The columns of training data, on which all processes agree, and this process's values.

    Args:
        X: The user's, or a `Table` of it. Only that table's used rows have a say.
        more_to_come: Whether later rows may have levels and dates that these lack.
    """
    table = open_table(X, backend)
    names = names_of(table)
    columns = Columns(table.n_columns, names, survey(table, names, processes, more_to_come))
    values = columns.values_of(table)
    is_complete = first_nonfinite(values, table.used) is None
    if not is_complete:
        columns.refuse_infinity(values, table.used)
    used = slice(None) if table.used is None else table.used
    rows = np.arange(table.n_rows)[used]
    fills, has_gaps = _fills_and_gaps(values, rows, is_complete, processes)

    features = []
    for owner in range(columns.count):
        column = columns.kinds.get(owner, NUMBER)
        if column.is_ordered or column.kind not in ("category", "unused"):
            features.append(Feature("value", owner, fills[owner]))
            if has_gaps[owner]:
                features.append(Feature("gap", owner, 1.0))
        if column.kind in ("category", "code"):
            features += _indicators(owner, column, values[used, owner], processes, more_to_come)
        if column.kind == "date":
            features += _calendar(owner, values[used, owner], processes, more_to_come)
    if not features:
        raise ValueError("X has only identifiers, constant text and gaps: there is nothing to learn from.")
    return replace(columns, encoding=Encoding.of(features)), Matrix(values, table.restore)


def _fills_and_gaps(
    values: Array, rows: np.ndarray, is_complete: bool, processes: Processes
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, a typical value, and whether it has gaps, in some `rows`."""
    sample = home_of(values).take_rows(values, rows[:: ceil_div(len(rows), _MEDIAN_ROWS)])
    typical, has_gaps = _medians(sample), np.zeros(values.shape[1], dtype=bool)
    if not is_complete:
        # The sample may have met only a column's gaps.
        has_gaps, greatest = _gaps_and_greatest(values, rows, np.flatnonzero(np.isinf(typical)))
        typical = np.where(np.isinf(typical), greatest, typical)
    everyones, gaps = zip(*processes.gather((typical, has_gaps)), strict=True)
    agreed = _medians(np.where(np.isfinite(everyones), everyones, np.nan))
    return np.nan_to_num(agreed, posinf=0.0), np.any(gaps, axis=0)


def _medians(values: Array) -> np.ndarray:
    """Each column's median, or infinity if it has only gaps."""
    home = home_of(values)
    xp, sample = home.xp, home.asarray(values, "float64")
    gaps = xp.isnan(sample)
    ordered = xp.sort(xp.where(gaps, xp.full_like(sample, xp.inf), sample), axis=0, stable=False)
    middle = xp.sum(xp.astype(~gaps, xp.int64), axis=0, keepdims=True) // 2
    return home.to_host(xp.take_along_axis(ordered, middle, axis=0))[0]


def _gaps_and_greatest(values: Array, rows: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each column has a gap, and the greatest value of each `wanted` one, from one streaming pass."""
    home, (n_rows, count) = home_of(values), values.shape
    xp, has_gaps, greatest = home.xp, np.zeros(count, dtype=bool), np.full(count, -np.inf)
    for span in spans(len(rows), max(1, _CHUNK_ELEMENTS // count)):
        piece = values[span, :] if len(rows) == n_rows else home.take_rows(values, rows[span])
        has_gaps |= home.to_host(xp.any(xp.isnan(piece), axis=0))
        if len(wanted):
            piece = home.asarray(home.take_columns(piece, wanted), "float64")
            known = xp.where(xp.isnan(piece), xp.full_like(piece, -xp.inf), piece)
            greatest[wanted] = np.maximum(greatest[wanted], home.to_host(xp.max(known, axis=0)))
    return has_gaps, greatest


def _indicators(
    owner: int, column: Column, values: np.ndarray, processes: Processes, more_to_come: bool
) -> list[Feature]:
    levels, counts = _level_counts(values, len(column.levels), processes)
    n_rows = sum(processes.counts(len(values)))
    least_rows = 0 if more_to_come else min(_LEAST_ROWS_OF_LEVEL, _RARE_SHARE * n_rows)
    commonest = np.argsort(-counts, kind="stable")[:MOST_INDICATORS]
    chosen = np.sort(commonest[counts[commonest] >= least_rows])

    # An unseen level is like the rare ones, if they are enough to learn from. Otherwise it is the average level.
    n_rare = n_rows - counts[chosen].sum()
    fills = counts / n_rows if n_rare < _LEAST_ROWS_OF_LEVEL else np.zeros(len(counts))
    if len(chosen) == 2 and n_rare == 0:
        chosen = chosen[1:]  # the other would say the same
    return [Feature("level", owner, fills[place], levels[place]) for place in chosen]


def _level_counts(values: np.ndarray, n_listed: int, processes: Processes) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values that any process has, with the first `n_listed` whole numbers, and the rows of each."""
    found = processes.gather(np.unique(values[~np.isnan(values)], return_counts=True))
    present, times = (np.concat(parts) for parts in zip(*found, strict=True))
    levels = np.union1d(present, np.arange(n_listed))
    return levels, np.bincount(np.searchsorted(levels, present), times, len(levels))


def _calendar(owner: int, seconds: np.ndarray, processes: Processes, more_to_come: bool) -> list[Feature]:
    """The hour, the weekday and the season, each if the dates go round that cycle."""
    known = seconds[~np.isnan(seconds)]
    own = known.min(initial=np.inf), known.max(initial=-np.inf), bool(np.any(np.floor(known / DAY) * DAY != known))
    firsts, lasts, with_hours = zip(*processes.gather(own), strict=True)
    span = np.inf if more_to_come else max(lasts) - min(firsts)
    features = []
    if span > DAY and any(with_hours):
        features += [Feature("hour", owner, 0.0, phase) for phase in _PHASES]
    if span > 7 * DAY:
        features += [Feature("weekday", owner, 1 / 7, day) for day in range(7)]
    if span > 0.9 * YEAR:
        features += [Feature("season", owner, 0.0, phase) for phase in _PHASES]
    return features
