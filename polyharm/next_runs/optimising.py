"""Picks the runs with the greatest expected improvement, believing that earlier picks will give what is predicted."""

import numpy as np
from scipy.special import erfcx, ndtr

from ..backends import spans
from .outlook import Outlook, is_among
from .spaces import SAMPLE_ROWS, Box, Candidates

# A batch's first pick trusts the model: it takes the deviations to be this share of what they are.
_FIRST_BOLDNESS = 0.1
# A search moves its best rows, each several times, by up to these shares of the box in turn.
_PARENTS, _CHILDREN, _REACHES = 8, 24, (0.3, 0.2, 0.1, 0.03, 0.01, 0.003)
_CHUNK_ROWS = 256


def optimise(outlook: Outlook, space: Box | Candidates, n_picks: int, sign: float) -> np.ndarray:
    """(n_picks, count): runs in search of the least value of `sign` times the output."""
    batch = _Batch(outlook, sign)
    starts = space.starts(outlook.runs)
    starts = starts[np.argsort(-batch.worth(starts))[: max(SAMPLE_ROWS // 2, n_picks)]]
    for boldness in np.linspace(1, _FIRST_BOLDNESS, n_picks)[::-1]:
        batch.boldness = boldness
        rows, worth = starts, batch.worth(starts)
        for reach in _REACHES:
            children = space.near(np.repeat(rows[np.argsort(-worth)[:_PARENTS]], _CHILDREN, axis=0), reach)
            if len(children):
                rows, worth = np.concat([rows, children]), np.r_[worth, batch.worth(children)]
        batch.add(rows[np.argmax(worth)])
    return batch.picks


class _Batch:
    """The picks so far, and what another would add to them."""

    def __init__(self, outlook: Outlook, sign: float) -> None:
        self._outlook, self._sign = outlook, sign
        self._least_known = outlook.least_known(sign)
        self.picks, self.boldness = outlook.runs[:0], 1.0

    def add(self, row: np.ndarray) -> None:
        self.picks = np.concat([self.picks, row[None]])

    def worth(self, rows: np.ndarray) -> np.ndarray:
        """(r,): the logarithm of each row's expected improvement, less what it risks. A pick's is −∞."""
        logs = np.concat([self._log_improvements(rows[span]) for span in spans(len(rows), _CHUNK_ROWS)])
        weights = self._outlook.weights(rows)
        worth = np.where(weights > 0, logs + np.log(weights + 1e-300), -1e300)
        return np.where(is_among(rows, self.picks), -np.inf, worth)

    def _log_improvements(self, rows: np.ndarray) -> np.ndarray:
        k, backend = len(self.picks), self._outlook.backend
        sums, covariance, noise = self._outlook.posterior(np.concat([self.picks, rows]))
        parts = self._sign * sums, backend.xp.linalg.diagonal(covariance), covariance[:k, :], noise[:k]
        means, variances, with_picks, noise = map(backend.to_host, parts)
        precision = np.linalg.pinv(with_picks[:, :k] + np.diag(noise), hermitian=True)
        variances = variances - np.sum(with_picks * (precision @ with_picks), axis=0)
        deviations = self.boldness * np.sqrt(np.maximum(variances[k:], 1e-30))
        least = means[:k].min(initial=self._least_known)
        return np.log(deviations) + _log_mean_excess((least - means[k:]) / deviations)


def _log_mean_excess(z: np.ndarray) -> np.ndarray:
    """ln E max(z + a standard normal, 0), which is ln(φ(z) + z Φ(z)), also where that would underflow."""
    above, below = np.maximum(z, 0), np.clip(z, -1e6, 0)
    plain = np.log(np.exp(-0.5 * above**2) / np.sqrt(2 * np.pi) + above * ndtr(above))
    tail = np.log(1 / np.sqrt(2 * np.pi) + 0.5 * below * erfcx(-below / np.sqrt(2))) - 0.5 * z**2
    return np.where(z > 0, plain, tail)
