"""What a column adds to a deviation when its value is beyond those of the training rows, or is missing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..backends import Array, Backend, spans
from ..features.fit_scaling import real_ranges, reciprocal
from ..terms.term import Term

# Far beyond the data, a trend is taken to be wrong by about this share of its slope.
_DOUBT = 0.5
# That doubt sets in over this share of a column's range. Nearer to the data, the error process knows better.
_ONSET = 0.1
# The columns' effects are measured on about this many changed rows in all.
_CHANGED_ROWS, _FEWEST_ROWS, _MOST_ROWS = 1024, 8, 128
_CHUNK_NUMBERS = 2**20
# A column's effect says as much about the errors where it is missing as this many such errors do.
_PRIOR_GAPS = 3


@dataclass(frozen=True, eq=False)
class ColumnDoubts:
    """The doubts about n columns, for m outputs. The arrays are NumPy's.

    Attributes:
        extremes: (2, n): each column's least and greatest value.
        slopes: (n, m): the variance that the square of a distance beyond those adds.
        effects: (n, m): the variance that a missing value adds.
    """

    extremes: np.ndarray
    slopes: np.ndarray
    effects: np.ndarray

    def __post_init__(self) -> None:
        n, m = self.effects.shape
        if (self.extremes.shape, self.slopes.shape) != ((2, n), (n, m)):
            raise ValueError("The doubts about the columns don't have matching shapes.")

    @classmethod
    def of(
        cls, terms: Sequence[Term], rows: Array, typical: np.ndarray, extremes: np.ndarray, errors: np.ndarray
    ) -> Self:
        """The doubts of a model with `errors` (v, m), from how it changes as each column of `rows` is made typical."""
        ranges = real_ranges(extremes[0], extremes[1], rows)
        count = int(np.clip(_CHANGED_ROWS // len(typical), _FEWEST_ROWS, _MOST_ROWS))
        sample = terms[0].backend.to_host(rows[: min(count, rows.shape[0]), :]).astype(np.float64)
        effects = _effects(terms, sample, typical)
        rates = reciprocal(np.where(ranges > 0, np.sqrt(np.mean((sample - typical) ** 2, axis=0)), 0.0))
        # A column that seems to do nothing may still add the model's usual error in each further range.
        slopes = (_DOUBT * rates[:, None]) ** 2 * effects + np.outer(
            reciprocal(ranges) ** 2, np.mean(errors**2, axis=0)
        )
        return cls(extremes, slopes, effects)

    def most_telling(self, count: int) -> np.ndarray:
        """The numbers of up to `count` columns that the model depends on most."""
        return np.argsort(-self.effects.sum(axis=1), kind="stable")[:count]

    def after_gaps(self, gaps: np.ndarray, errors: np.ndarray, deviations: np.ndarray) -> Self:
        """The doubts that are left after held-out rows with `gaps` (v, n) had `errors` for `deviations` (v, m)."""
        counts = gaps.sum(axis=0)[:, None]
        expected, found = (gaps.T @ array**2 / np.maximum(counts, 1) for array in (deviations, errors))
        prior, trust = expected + self.effects, counts / (counts + _PRIOR_GAPS)
        variances = prior ** (1 - trust) * np.clip(found, expected, prior) ** trust
        return replace(self, effects=np.maximum(variances - expected, 0))

    def bind_distances(self, backend: Backend) -> Callable[[Array], Array]:
        """The function from float64 rows (r, n) to the distances (r, n) that count."""
        xp, onsets = backend.xp, _ONSET * np.ptp(self.extremes, axis=0) + 1e-300
        least, greatest, onsets = (backend.asarray(part, "float64") for part in (*self.extremes, onsets))

        def distances(rows: Array) -> Array:
            beyond = xp.maximum(xp.maximum(least - rows, rows - greatest), xp.zeros_like(rows))
            return beyond * (beyond / (beyond + onsets))

        return distances


def _effects(terms: Sequence[Term], rows: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """(n, m): the mean squared change in the terms' sum when one column of the host `rows` takes its typical value."""
    backend, (count, n) = terms[0].backend, rows.shape

    def predictions(matrix: np.ndarray) -> np.ndarray:
        placed = backend.asarray(matrix, "float64")
        return backend.to_host(sum(backend.asarray(term.outputs_in_chunks(placed), "float64") for term in terms))

    unchanged, effects = predictions(rows), []
    for span in spans(n, max(1, _CHUNK_NUMBERS // (count * n))):
        is_changed = np.arange(n)[span, None, None] == np.arange(n)
        changed = predictions(np.where(is_changed, typical, rows).reshape(-1, n))
        effects.append(np.mean((changed.reshape(len(is_changed), count, -1) - unchanged) ** 2, axis=1))
    return np.concat(effects)
