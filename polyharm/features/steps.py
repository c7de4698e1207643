"""Finds the thresholds and exact values of single columns at which a smooth model's errors jump."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend
from .scaling import Scaling

_PROBES, _MOST_EDGES = 2048, 128
# The numbers of bins on each side of an edge that are compared. One finds an exact value, and more find faint jumps.
_WINDOWS = np.array([1, 2, 4, 8, 16])
_LEAST_LEVELS = 4
_MOST_STEPS = 48
# A jump counts if its χ² is above what chance gives by this much.
_LEAST_EVIDENCE = 13.0
# A ramp's argument changes by this much between the values on its two sides.
_SHARPNESS = 5.0


class Step(NamedTuple):
    """A place where the errors jump, between the values `low` and `high` of a column."""

    evidence: float
    column: int
    low: float
    high: float


def find_steps(backend: Backend, rows: Array, errors: Array, columns: np.ndarray) -> list[Step]:
    """The clearest jumps in `errors` (r, s) along some `columns` of the `rows`. Only sums over bins reach the host."""
    xp, errors = backend.xp, backend.asarray(errors, "float64")
    moments = xp.concat([errors, errors * errors], axis=1)
    steps = [step for column in columns.tolist() for step in _steps_along(backend, rows, moments, column)]
    return sorted(steps, reverse=True)[:_MOST_STEPS]


def with_steps(scaling: Scaling, steps: list[Step], weight: float) -> Scaling:
    """The scaling with a sharp ramp at each step. `weight` is their factor in its mix."""
    _, columns, *sides = map(np.array, zip(*steps, strict=True))
    low, high = np.arcsinh((np.array(sides) - scaling.centre[columns]) * scaling.rate[columns]) * scaling.gain[columns]
    return replace(
        scaling,
        ramp_columns=np.r_[scaling.ramp_columns, columns],
        ramp_centres=np.r_[scaling.ramp_centres, (low + high) / 2],
        ramp_slopes=np.r_[scaling.ramp_slopes, _SHARPNESS / np.maximum(high - low, 1e-3)],
        mean=np.r_[scaling.mean, np.zeros(len(steps))],
        mix=np.r_[scaling.mix, np.full(len(steps), weight)],
    )


def _steps_along(backend: Backend, rows: Array, moments: Array, column: int) -> list[Step]:
    xp, n_rows = backend.xp, rows.shape[0]
    order = xp.argsort(rows[:, column])
    values = xp.take(rows[:, column], order)
    probes = backend.take_rows(values, np.arange(_PROBES) * n_rows // _PROBES)
    bounds = xp.concat([xp.searchsorted(values, probes, side=side) for side in ("left", "right")])
    starts = np.unique(np.r_[0, backend.to_host(bounds), n_rows])[1:-1]  # where new values begin
    if len(starts) + 1 < _LEAST_LEVELS:
        return []
    edges = np.r_[0, _some_edges(starts, n_rows), n_rows]
    running = xp.cumulative_sum(xp.take(moments, order, axis=0), axis=0, include_initial=True)
    evidence = _evidence(edges, backend.to_host(backend.take_rows(running, edges)))

    # A ramp spans half of the smaller bin beside it, if that holds more than one value.
    reach = np.diff(edges) // 4
    reach = np.minimum(reach[:-1], reach[1:])
    sides = backend.take_rows(values, np.r_[edges[1:-1] - 1 - reach, edges[1:-1] + reach])
    low, high = backend.to_host(sides).astype(np.float64).reshape(2, -1)
    steps = []
    while evidence.max() > _LEAST_EVIDENCE:
        _, edge = np.unravel_index(evidence.argmax(), evidence.shape)
        steps.append(Step(float(evidence.max()), column, low[edge], high[edge]))
        # Any window that spans this edge would show the same jump again.
        evidence[np.abs(np.arange(evidence.shape[1]) - edge) < _WINDOWS[:, None]] = 0
    return steps


def _some_edges(starts: np.ndarray, n_rows: int) -> np.ndarray:
    """Starts of values that cut the rows into bins of even size. A value with many rows gets a bin of its own."""
    if len(starts) <= _MOST_EDGES:
        return starts
    sizes = np.diff(np.r_[0, starts, n_rows])
    # Counting at most a bin's worth of each value's rows leaves the other edges to the rarer values.
    counted = np.minimum(sizes, n_rows / _MOST_EDGES)
    bins = np.cumsum(counted)[:-1] // (counted.sum() / _MOST_EDGES)
    is_common = sizes >= counted.sum() / _MOST_EDGES
    return starts[(np.diff(bins, prepend=0) > 0) | is_common[1:]]


def _evidence(edges: np.ndarray, running: np.ndarray) -> np.ndarray:
    """(windows, inner edges): the excess χ² of the difference between the mean errors on an edge's two sides."""
    s, inner = running.shape[1] // 2, np.arange(1, len(edges) - 1)
    typical = running[-1, s:] / edges[-1] + 1e-300
    difference, variance = 0.0, 0.0
    for direction in -1, 1:
        ends = np.clip(inner + direction * _WINDOWS[:, None], 0, len(edges) - 1)
        sizes = (edges[ends] - edges[inner])[..., None]
        means = (running[ends] - running[inner]) / sizes
        difference = difference + direction * means[..., :s]
        # Each side has a variance of its own, which one typical row keeps from vanishing.
        variance = variance + (means[..., s:] + typical / np.abs(sizes)) / np.abs(sizes)
    return np.sum(difference**2 / variance, axis=-1) - (s - 1) - 2 * np.sqrt(2 * (s - 1))
