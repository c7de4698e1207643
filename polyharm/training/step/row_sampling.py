"""A deliberately inexact step, on a weighted sample of a batch's rows."""

import math

import numpy as np

from ...backends import Array, Backend
from ..samplers import systematic_draw

# This share of the draws ignores the gradients, which bounds the weights.
_UNIFORM_SHARE = 0.2


def sample_rows_by_gradient(
    backend: Backend, gradient: Array, weights: Array | None, share: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted rows, drawn by the size of their loss's `gradient` (r, s), and factors that keep sums unbiased."""
    xp, n_rows = backend.xp, gradient.shape[0]
    sizes = xp.sqrt(xp.sum(gradient * gradient, axis=1))
    if weights is not None:
        sizes = sizes * weights[:, 0]
    sizes = backend.to_host(sizes).astype(np.float64) + 1e-300  # so that zero gradients give equal chances
    chances = (1 - _UNIFORM_SHARE) * sizes / sizes.sum() + _UNIFORM_SHARE / n_rows
    draws = math.ceil(share * n_rows)
    rows, times = np.unique(systematic_draw(np.cumsum(chances), draws, generator), return_counts=True)
    return rows, times / (draws * chances[rows])
