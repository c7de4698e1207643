"""Statistics of held-out errors, on the host."""

import numpy as np

from .deviation import Z_90

_ROWS_WORTH_ONE = 20


def bulk_spread(errors: np.ndarray) -> np.ndarray:
    """For errors (v, ...), the deviation of the Gaussian that has their 90% interval. It is above 0."""
    sizes = np.abs(errors)
    return np.maximum(np.quantile(sizes, 0.9, axis=0) / Z_90, 1e-9 * sizes.max(axis=0) + 1e-100)


def standard_score(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each column of `values` (v, s), in its standard errors."""
    shares = weights / weights.sum()
    mean = shares @ values
    return mean / np.sqrt(shares**2 @ (values - mean) ** 2 + 1e-300)


def effective_rows(groups: np.ndarray) -> int:
    """How many independent rows some rows with these group numbers are worth. A large group is worth several."""
    sizes = np.unique(groups, return_counts=True)[1]
    return int(np.maximum(sizes / _ROWS_WORTH_ONE, 1).sum())
