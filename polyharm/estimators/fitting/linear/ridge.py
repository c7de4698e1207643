"""Ridge regression, with each output's penalty chosen on the held-out rows."""

import numpy as np

from ....backends import Array
from .design import Design

# The penalties that are tried, as multiples of the largest variance.
_PENALTIES = np.logspace(-13, 2, 31)


class _Version:
    """One version's least squares, on its own principal axes, where every penalty is as cheap as any other."""

    def __init__(self, design: Design, weights: np.ndarray) -> None:
        self._design, backend = design, design.backend
        positions = np.flatnonzero(weights)
        features, targets = (backend.take_rows(array, positions) for array in (design.features, design.rows.targets))
        shares = backend.asarray(weights[None, positions] / weights.sum(), "float64")
        self._centre, self._mean = shares @ features, shares @ targets
        roots = backend.asarray(np.sqrt(weights[positions, None]), "float64")
        features = (features - self._centre) * roots
        variances, self._axes = backend.xp.linalg.eigh(backend.inner(features, features))
        self._variances = backend.xp.abs(variances)[:, None]
        self._covariances = self._axes.mT @ (features.mT @ ((targets - self._mean) * roots))

    def squared_errors(self, weights: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """The weighted sums of squared errors, (penalties, s)."""
        design, backend, positions = self._design, self._design.backend, np.flatnonzero(weights)
        features = (backend.take_rows(design.features, positions) - self._centre) @ self._axes
        targets = backend.take_rows(design.rows.targets, positions) - self._mean
        placed = backend.asarray(weights[positions], "float64")
        sums = [placed @ (features @ self._slopes(penalty) - targets) ** 2 for penalty in penalties.tolist()]
        return backend.to_host(backend.xp.stack(sums))

    def _slopes(self, penalty: Array) -> Array:
        return self._covariances / (self._variances + penalty)

    def coefficients(self, penalties: np.ndarray) -> np.ndarray:
        """(s, k + 1) for a penalty for each output."""
        backend = self._design.backend
        slopes = self._axes @ self._slopes(backend.asarray(penalties, "float64"))
        return backend.to_host(backend.xp.concat([slopes, self._mean - self._centre @ slopes])).T


def ridge(design: Design) -> np.ndarray:
    """Each version's coefficients, (versions, s, k + 1)."""
    rows, penalties = design.rows, _PENALTIES * design.variances[-1]
    versions = [_Version(design, weights) for weights in rows.training]
    tested = [(version, weights) for version, weights in zip(versions, rows.testing, strict=True) if weights.any()]
    errors = np.sum([version.squared_errors(weights, penalties) for version, weights in tested], axis=0) + 1e-300
    # Few rows can't tell penalties apart, so these are averaged by their likelihoods.
    likelihoods = (errors.min(axis=0) / errors) ** (np.count_nonzero(rows.testing) / 2)
    chosen = np.exp(np.log(penalties) @ likelihoods / likelihoods.sum(axis=0))
    return np.stack([version.coefficients(chosen) for version in versions])
