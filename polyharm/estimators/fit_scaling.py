"""Chooses a `Scaling` from a sample of rows. Only statistics of the sample come to the host."""

from dataclasses import replace

import numpy as np

from ..backends import Array, Backend, spans
from .scaling import Scaling

_QUANTILES = 1024
_STATISTIC_ROWS = 4096
# Widths of the asinh's linear part, in median deviations from the centre.
_WIDTH_FLOORED, _WIDTH_HEAVY_TAILS, _WIDTH_LIGHT_TAILS = 0.3, 3.0, 10.0
_RAMPS_PER_COLUMN, _MOST_RAMPS = 8, 192
_LEAST_LEVELS = 20
# The shares of the variance, and of a linear model's gain, that a projection must keep.
_LEAST_VARIANCE, _LEAST_EXPLAINED = 0.8, 0.9


def column_quantiles(backend: Backend, sample: Array) -> np.ndarray:
    """Evenly spaced order statistics (quantiles, n) of each column, from the least to the greatest."""
    rows = sample[:: -(-sample.shape[0] // _STATISTIC_ROWS), :]
    ordered = backend.xp.sort(backend.asarray(rows.mT, "float64", copy=True), axis=1, stable=False).mT
    ranks = np.linspace(0, rows.shape[0] - 1, min(rows.shape[0], _QUANTILES)).round().astype(np.int64)
    return backend.to_host(backend.take_rows(ordered, ranks))


def robust_columns(quantiles: np.ndarray, ranges: np.ndarray) -> Scaling:
    """Scale each column in a way that its units, its offset and its outliers don't affect.

    Args:
        ranges: Each column's range over all rows. It scales those that are constant in the sample.
    """
    m = len(quantiles)
    # Counts, amounts and intensities pile up at a floor, and differences near it matter most.
    floored = (quantiles[m // 10] == quantiles[0]) & (m >= 20)
    centre = np.where(floored, quantiles[0], quantiles[m // 2])
    deviations = np.sort(np.abs(quantiles - centre), axis=0)
    zeros = np.sum(deviations == 0, axis=0)
    typical = np.take_along_axis(deviations, np.minimum((zeros + m) // 2, m - 1)[None], axis=0)[0]
    rare = typical == 0
    typical = np.where(rare, ranges, typical)
    tails = np.where(deviations[-1] > 7 * typical, _WIDTH_HEAVY_TAILS, _WIDTH_LIGHT_TAILS)
    width = typical * np.where(floored, _WIDTH_FLOORED, tails)
    rate = np.divide(1, width, out=np.zeros_like(width), where=width > 0)

    # The spread is the typical distance between two values that differ. Unlike the standard
    # deviation, it doesn't blow up a rare category or a pixel that is seldom lit.
    z = np.arcsinh((quantiles - centre) * rate)
    position = np.arange(m)[:, None]
    run_start = np.maximum.accumulate(position * (np.diff(quantiles, axis=0, prepend=-np.inf) > 0), axis=0)
    differing = 1 - np.sum(2 * (position - run_start) + 1, axis=0) / m**2
    spread = np.where(rare, np.arcsinh(ranges * rate) / 2**0.5, np.sqrt(z.var(axis=0) / np.maximum(differing, 1e-9)))
    return Scaling.of_columns(
        centre, rate, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0), squash=True
    )


def with_ramps(scaling: Scaling, quantiles: np.ndarray) -> Scaling:
    """Add soft steps along each column that has many values, so that a sharp change there is easy to learn."""
    z = np.arcsinh((quantiles - scaling.centre) * scaling.rate) * scaling.gain
    levels = {column: values for column in range(z.shape[1]) if len(values := np.unique(z[:, column])) > _LEAST_LEVELS}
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
    pieces = spans(sample.shape[0], max(64, backend.chunk_elements // len(scaling.mean)))
    return backend.join_rows(lambda span: scaling.apply(sample[span, :], backend, dtype), pieces, cost=1e6)


def centred(scaling: Scaling, backend: Backend, sample: Array, dtype: str) -> tuple[Scaling, Array]:
    """The scaling with its outputs centred on the sample, and those outputs."""
    outputs = scaled(scaling, backend, sample, dtype)
    mean = backend.xp.mean(outputs, axis=0, keepdims=True)
    outputs -= mean
    return replace(scaling, mean=backend.to_host(mean)[0] / scaling.mix), outputs


def projection(backend: Backend, features: Array, targets: Array, size: int, *, forced: bool) -> np.ndarray | None:
    """A map (n, size) of centred features onto their leading principal axes.

    Unless `forced`, None if they miss much of the variance, or of what a linear model can predict.
    """
    xp, (r, n) = backend.xp, features.shape
    if r >= n:
        variances, axes = xp.linalg.eigh(backend.inner(features, features))
        variances, axes = xp.flip(variances), xp.flip(axes, axis=1)
    else:
        _, singular, rows = xp.linalg.svd(features, full_matrices=False)
        variances, axes = singular * singular, rows.mT
    targets = targets - xp.mean(targets, axis=0)
    covariances = axes.mT @ (features.mT @ targets)
    variances, covariances = (backend.to_host(array).astype(np.float64) for array in (variances, covariances))
    if not variances[0] > 0:
        return None
    real = variances > 1e-5 * variances[0]
    by_chance = float(xp.sum(targets * targets)) / r  # what an axis explains of unrelated targets
    explained = (np.sum(covariances**2, axis=1) / np.where(real, variances, 1) - by_chance) * real
    kept = [(variances, _LEAST_VARIANCE), (explained, _LEAST_EXPLAINED)]
    if not forced and any(np.sum(part[:size]) < least * np.sum(part) for part, least in kept):
        return None
    leading = backend.to_host(axes[:, : min(size, axes.shape[1])])
    return leading @ _metric(np.maximum(variances[:size], 1e-5 * variances[0]), covariances[:size])


def _metric(variances: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Evens out the axes a little, and doubles distances along the directions that a ridge regression uses."""
    evening = (variances / variances[0]) ** -0.1
    variances = variances * evening**2
    slopes = covariances * (evening / (variances + 0.02 * variances.mean()))[:, None]
    directions, strengths, _ = np.linalg.svd(slopes, full_matrices=False)
    directions = directions[:, strengths > 1e-3 * strengths[0]]
    return evening[:, None] * (np.eye(len(variances)) + directions @ directions.T)


def unit_factor(backend: Backend, features: Array, norm: float) -> float:
    """The factor that brings rows to a root-mean-square `norm`."""
    mean_square = float(backend.xp.sum(features * features)) / features.shape[0]
    return norm / mean_square**0.5 if mean_square > 0 else 1.0
