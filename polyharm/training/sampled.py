"""A deliberately inexact step, on a weighted sample of a batch's rows."""

import math
from dataclasses import replace

import numpy as np

from ..backends import Array, Backend
from .batch import Batch
from .samplers import systematic_draw

# This share of the draws ignores the gradients, which bounds the weights.
_UNIFORM_SHARE = 0.2


def sampled_batch(
    backend: Backend, batch: Batch, gradient: Array, share: float, generator: np.random.Generator
) -> Batch:
    """Draw rows by the size of their loss's `gradient` (r, s), weighted so that any sum over rows is unbiased."""
    xp, n_rows = backend.xp, gradient.shape[0]
    weights = xp.ones_like(gradient[:, :1]) if batch.weights is None else batch.weights
    sizes = xp.sqrt(xp.sum(gradient * gradient, axis=1)) * weights[:, 0]
    sizes = backend.to_host(sizes).astype(np.float64) + 1e-300
    chances = (1 - _UNIFORM_SHARE) * sizes / sizes.sum() + _UNIFORM_SHARE / n_rows
    draws = math.ceil(share * n_rows)
    rows, times = np.unique(systematic_draw(np.cumsum(chances), draws, generator), return_counts=True)
    factors = backend.asarray((times / (draws * chances[rows]))[:, None], "float64")
    inputs, targets, weights = (
        backend.take_rows(array, rows) for array in (batch.inputs, batch.targets, weights)
    )
    return replace(batch, inputs=inputs, targets=targets, weights=weights * xp.astype(factors, weights.dtype))
