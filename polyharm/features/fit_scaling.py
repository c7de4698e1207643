"""Chooses a `Scaling` from a sample of rows. Only statistics of the sample come to the host."""

from dataclasses import replace

import numpy as np

from ..backends import Array, Backend, ceil_div, spans
from .scaling import Scaling, working_dtype

_QUANTILES = 1024
_STATISTIC_ROWS = 4096
# Widths of the asinh's linear part, in median deviations from the centre.
_WIDTH_FLOORED, _WIDTH_HEAVY_TAILS, _WIDTH_LIGHT_TAILS = 0.3, 3.0, 10.0
_RAMPS_PER_COLUMN, _MOST_RAMPS = 8, 192
_LEAST_LEVELS = 20
# A sentinel is this many times as far from the bulk of a column's values as that is wide.
_SENTINEL_DISTANCE, _MOST_SENTINELS = 8.0, 3
# A few operations leave a constant within this many units in its last place.
_ROUNDING_ERRORS = 4


def column_quantiles(backend: Backend, sample: Array) -> np.ndarray:
    """Evenly spaced order statistics (quantiles, n) of each column, from the least to the greatest.

    Values that differ only by rounding are made equal.
    """
    rows = sample[:: ceil_div(sample.shape[0], _STATISTIC_ROWS), :]
    ordered = backend.xp.sort(backend.asarray(rows.mT, "float64", copy=True), axis=1, stable=False).mT
    ranks = np.linspace(0, rows.shape[0] - 1, min(rows.shape[0], _QUANTILES)).round().astype(np.int64)
    quantiles = backend.to_host(backend.take_rows(ordered, ranks))
    # Each run of values within rounding of their neighbours takes its first one's, unless it spans more than that.
    position = np.arange(len(quantiles))[:, None]
    starts_run = np.r_[np.ones((1, quantiles.shape[1])), real_ranges(quantiles[:-1], quantiles[1:], sample)] > 0
    firsts = np.take_along_axis(quantiles, np.maximum.accumulate(position * starts_run, axis=0), axis=0)
    return np.where(real_ranges(firsts, quantiles, sample) > 0, quantiles, firsts)


def real_ranges(least: np.ndarray, greatest: np.ndarray, rows: Array) -> np.ndarray:
    """greatest − least, or 0 where that is only the rounding of the dtype that the `rows` have."""
    ranges = np.asarray(greatest, dtype=np.float64) - least
    return np.where(ranges > _ROUNDING_ERRORS * np.finfo(working_dtype(rows, "float32")).eps * np.abs(least), ranges, 0)


def robust_columns(quantiles: np.ndarray, ranges: np.ndarray) -> Scaling:
    """Scale each column in a way that its units, its offset and its outliers don't affect.

    Args:
        ranges: Each column's range over all rows. It scales those that are constant in the sample.
    """
    m, everything, quantiles = len(quantiles), quantiles, _without_sentinels(quantiles)
    # Counts, amounts and intensities pile up at a floor, and differences near it matter most.
    floored = (quantiles[m // 10] == quantiles[0]) & (m >= 20)
    centre = np.where(floored, quantiles[0], quantiles[m // 2])

    deviations = np.sort(np.abs(quantiles - centre), axis=0)
    typical = _median_above_zero(deviations)
    constant_in_sample = typical == 0
    typical = np.where(constant_in_sample, ranges, typical)
    farthest = np.abs(everything[[0, -1]] - centre).max(axis=0)
    tails = np.where(farthest > 7 * typical, _WIDTH_HEAVY_TAILS, _WIDTH_LIGHT_TAILS)
    # An indicator stays straight, so that a share between 0 and 1 is a mixture of the two.
    is_indicator = np.all((quantiles == 0) | (quantiles == 1), axis=0) & ~constant_in_sample
    rate = reciprocal(typical * np.where(floored & ~is_indicator, _WIDTH_FLOORED, tails))

    # The spread is the typical distance between two values that differ. Unlike the standard
    # deviation, it doesn't blow up a rare category or a pixel that is seldom lit.
    z = np.arcsinh((everything - centre) * rate)
    spread = np.sqrt(z.var(axis=0) / np.maximum(_chance_to_differ(everything), 1e-9))
    spread = np.where(constant_in_sample, np.arcsinh(ranges * rate) / 2**0.5, spread)
    return Scaling.of_columns(centre, rate, reciprocal(spread), squash=True)


def _without_sentinels(quantiles: np.ndarray) -> np.ndarray:
    """The quantiles of each column's real readings, where a few values such as −9999 lie far from the many others."""
    m, readings = len(quantiles), quantiles.copy()
    has_wide_gap = np.diff(quantiles, axis=0).max(axis=0, initial=0) > 0.3 * (quantiles[-1] - quantiles[0])
    for column in np.flatnonzero(has_wide_gap):
        values = np.unique(quantiles[:, column])
        low, high = values[len(values) // 5], values[-1 - len(values) // 5]
        far = values[np.maximum(low - values, values - high) > _SENTINEL_DISTANCE * (high - low)]
        if len(values) >= 5 and 0 < len(far) <= _MOST_SENTINELS:
            kept = quantiles[~np.isin(quantiles[:, column], far), column]
            readings[:, column] = kept[np.arange(m) * len(kept) // m]
    return readings


def reciprocal(sizes: np.ndarray) -> np.ndarray:
    """1 / sizes, and 0 where a size is 0."""
    return np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)


def _median_above_zero(ordered: np.ndarray) -> np.ndarray:
    """For each sorted column, the median of its entries above 0, or 0 if it has none."""
    m, zeros = len(ordered), np.sum(ordered == 0, axis=0)
    middle = np.minimum((zeros + m) // 2, m - 1)
    return ordered[middle, np.arange(ordered.shape[1])]


def _chance_to_differ(ordered: np.ndarray) -> np.ndarray:
    """For each sorted column, the chance that two random entries differ."""
    position = np.arange(len(ordered))[:, None]
    starts_run = np.diff(ordered, axis=0, prepend=-np.inf) > 0
    place_in_run = position - np.maximum.accumulate(position * starts_run, axis=0)
    equal_pairs = np.sum(2 * place_in_run + 1, axis=0)  # the first k odd numbers sum to k²
    return 1 - equal_pairs / len(ordered) ** 2


def with_ramps(scaling: Scaling, quantiles: np.ndarray) -> Scaling:
    """Add soft steps along each column that has many values, so that a sharp change there is easy to learn."""
    z = np.arcsinh((quantiles - scaling.centre) * scaling.rate) * scaling.gain
    levels = {column: np.unique(z[:, column]) for column in range(z.shape[1])}
    levels = {column: values for column, values in levels.items() if len(values) > _LEAST_LEVELS}
    per_column = min(_RAMPS_PER_COLUMN, _MOST_RAMPS // max(len(levels), 1))
    if not levels or per_column < 2:
        return scaling
    knots = np.array([np.quantile(values, np.linspace(0.01, 0.99, per_column + 1)) for values in levels.values()])
    count = len(levels) * per_column
    return replace(
        scaling,
        ramp_columns=np.repeat(list(levels), per_column),
        ramp_centres=((knots[:, 1:] + knots[:, :-1]) / 2).ravel(),
        ramp_slopes=2 / np.maximum(np.diff(knots), 0.02).ravel(),
        mean=np.zeros(z.shape[1] + count),
        mix=np.r_[scaling.mix, np.full(count, per_column**-0.5)],
    )


def scaled(scaling: Scaling, backend: Backend, sample: Array, dtype: str) -> Array:
    """`Scaling.apply` on many rows, in chunks."""
    pieces = spans(sample.shape[0], max(64, backend.chunk_elements // scaling.n_features))
    return backend.join_rows(lambda span: scaling.apply(sample[span, :], backend, dtype), pieces, cost=1e6)


def centred(scaling: Scaling, backend: Backend, sample: Array, dtype: str) -> tuple[Scaling, Array]:
    """The scaling with its outputs centred on the sample, and those outputs."""
    outputs = scaled(scaling, backend, sample, dtype)
    mean = backend.xp.mean(outputs, axis=0, keepdims=True)
    outputs -= mean
    return replace(scaling, mean=scaling.mean + backend.to_host(mean)[0] / scaling.mix), outputs


def unit_factor(backend: Backend, features: Array, norm: float) -> float:
    """The factor that brings rows to a root-mean-square `norm`."""
    mean_square = float(backend.xp.sum(features * features)) / features.shape[0]
    return norm / mean_square**0.5 if mean_square > 0 else 1.0
