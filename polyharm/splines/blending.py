"""The weighted mean of the patches that reach each row, and its derivatives."""

from collections.abc import Callable

import numpy as np

from ..backends import Array, Backend
from .grids import places_in


def blend(parts: list[Array], weights: list[np.ndarray], rows: np.ndarray, backend: Backend) -> Array:
    """The highest derivative of Σ w f / Σ w, for each of the rows 0, 1, ...

    Args:
        parts: Each pair's f (p, s), and perhaps its derivatives (p, s, n) and (p, s, n, n).
        weights: Likewise w (p,), (p, n) and (p, n, n), on the host.
        rows: (p,): each pair's row.
    """
    totals = np.bincount(rows, weights[0])[rows]
    # Transposed, so that the totals broadcast along the pairs.
    shares = [backend.asarray((weight.T / totals).T[:, None], "float64") for weight in weights]
    return weighted_mean(parts, shares, _RowSums(rows, backend), lambda means: backend.take_rows(means, rows))


def weighted_mean(
    parts: list[Array], shares: list[Array], sum_by_row: Callable[[Array], Array], to_pairs: Callable[[Array], Array]
) -> Array:
    """`blend`, for pairs in any layout, given w and its derivatives over the sum of the row's w."""
    value = sum_by_row(shares[0] * parts[0])
    if len(parts) == 1:
        return value

    # Differentiate Σ w (f − mean) = 0. Written with these small differences, nothing large cancels.
    value_gaps = (parts[0] - to_pairs(value))[..., None]
    jacobian = sum_by_row(shares[0][..., None] * parts[1] + shares[1] * value_gaps)
    if len(parts) == 2:
        return jacobian

    mixed = shares[1][..., None] * (parts[1] - to_pairs(jacobian))[..., None, :]
    return sum_by_row(shares[0][..., None, None] * parts[2] + mixed + mixed.mT + shares[2] * value_gaps[..., None])


class _RowSums:
    """Sums pairs (p, ...) by row. The Array API can't scatter, so this gathers each row's first, second, ... pair."""

    def __init__(self, rows: np.ndarray, backend: Backend) -> None:
        self._backend = backend
        counts = np.bincount(rows)
        pairs = np.argsort(rows.astype(np.min_scalar_type(len(counts))), kind="stable")
        # With the rows that have most pairs first, those that have a j-th pair are a leading slice.
        by_count = np.argsort(-counts.astype(np.int16), kind="stable")
        starts = (np.cumsum(counts) - counts)[by_count]
        self._turns = [pairs[starts[: np.count_nonzero(counts > turn)] + turn] for turn in range(counts.max())]
        self._places = places_in(by_count)

    def __call__(self, terms: Array) -> Array:
        backend = self._backend
        total = backend.take_rows(terms, self._turns[0])
        for pairs in self._turns[1:]:
            leading = (slice(0, len(pairs)), ...)
            total = backend.assign(total, leading, total[leading] + backend.take_rows(terms, pairs))
        return backend.take_rows(total, self._places)
