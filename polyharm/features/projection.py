"""Reduces wide features to their leading principal axes."""

import numpy as np

from ..backends import Array, Backend

# The shares of the variance, and of a linear model's gain, that a projection must keep.
_LEAST_VARIANCE, _LEAST_EXPLAINED = 0.8, 0.9


def principal_axes(backend: Backend, features: Array, targets: Array, size: int, *, forced: bool) -> np.ndarray | None:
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
