"""Statistics of held-out errors, on the host."""

import numpy as np

from ..terms.output_map import Z_90

_ROWS_WORTH_ONE = 20
# Errors of more than this many deviations count as no more in a correlation.
_WILD = 4.0
_MOST_LOADINGS = 64


def bulk_spread(errors: np.ndarray) -> np.ndarray:
    """For errors (v, ...), the deviation of the Gaussian that has their 90% interval. It is above 0."""
    sizes = np.abs(errors)
    return np.maximum(np.quantile(sizes, 0.9, axis=0) / Z_90, 1e-9 * sizes.max(axis=0) + 1e-100)


def standard_score(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each column of `values` (v, s), in its standard errors."""
    shares = weights / weights.sum()
    mean = shares @ values
    return mean / np.sqrt(shares**2 @ (values - mean) ** 2 + 1e-300)


def group_weights(groups: np.ndarray) -> np.ndarray:
    """What each row (v,) with these group numbers is worth. A group is worth one independent row, a large one more."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.maximum(1 / _ROWS_WORTH_ONE, 1 / sizes)[numbers]


def effective_rows(groups: np.ndarray) -> int:
    """How many independent rows some rows with these group numbers are worth."""
    return round(group_weights(groups).sum())


def loadings_of(standard_errors: np.ndarray) -> np.ndarray:
    """For errors (v, m) over their deviations, a matrix (any, m) whose columns' products are their correlations."""
    tamed = np.clip(standard_errors, -_WILD, _WILD)
    tamed = tamed / (np.linalg.norm(tamed, axis=0) + 1e-300)
    _, sizes, directions = np.linalg.svd(tamed, full_matrices=False)
    return np.ascontiguousarray((sizes[:, None] * directions)[:_MOST_LOADINGS])
