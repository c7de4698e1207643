"""The distribution of a regressor's errors, in units of their deviation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

# Where the quantiles are kept, as those of a Gaussian: from 0.1% to 99.9%.
_SCORES = np.linspace(-3, 3, 25)
# The errors' own shape counts as much as a Gaussian's when there are this many.
_PRIOR_ROWS = 30


@dataclass(frozen=True, eq=False)
class ErrorShape:
    """Quantiles of held-out errors over their deviations, so they follow skewed errors and heavy tails.

    Attributes:
        quantiles: (25, s), rising, at even steps of a Gaussian's scores.
    """

    quantiles: np.ndarray

    def __post_init__(self) -> None:
        if self.quantiles.ndim != 2 or len(self.quantiles) != len(_SCORES):
            raise ValueError("An error shape has the wrong number of quantiles.")

    @classmethod
    def gaussian(cls, n_outputs: int) -> "ErrorShape":
        """The shape for errors of which nothing is known."""
        return cls(np.outer(_SCORES, np.ones(n_outputs)))

    @classmethod
    def of(cls, standard_errors: np.ndarray) -> "ErrorShape":
        """The shape of some errors (v, s)."""
        count = len(standard_errors)
        # A new error falls beyond the extremes of v others with a chance of 1 / (v + 1) on each side.
        reached = np.clip(_SCORES, ndtri(1 / (count + 1)), ndtri(count / (count + 1)))
        found = np.quantile(standard_errors, ndtr(reached), axis=0, method="weibull") + (_SCORES - reached)[:, None]
        trust = count / (count + _PRIOR_ROWS)
        return cls(trust * found + (1 - trust) * _SCORES[:, None])

    def at(self, levels: np.ndarray) -> np.ndarray:
        """(s, q), for levels between 0 and 1. The outermost segments carry on in straight lines."""
        places = (ndtri(levels) - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
        below = np.clip(np.floor(places).astype(np.int64), 0, len(_SCORES) - 2)
        low, high = self.quantiles[below].T, self.quantiles[below + 1].T
        return low + (places - below) * (high - low)
