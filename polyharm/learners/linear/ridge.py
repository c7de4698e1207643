"""Ridge regression, with each output's penalty chosen on the held-out rows."""

import numpy as np

from ...backends import Array
from .design import Design

# The penalties that are tried, as multiples of the largest variance.
_PENALTIES = np.logspace(-13, 2, 31)
# Nearly dependent columns can get huge slopes that cancel, until a new row breaks the dependence. So slopes beyond
# this size must earn their keep: on any number of rows, and by a share of the loss for each factor e in their square.
_USUAL_SLOPE, _COST_OF_SIZE = 3.0, 1e-3
# Such a row may be too rare to be held out. So a penalty is also ruled out if its leave-one-out error, over all rows,
# is this many times a larger penalty's.
_UNSTABLE = 2.0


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
        backend = self._design.backend
        features, targets, placed = self._rows_on_axes(weights)
        sums = [placed @ (features @ self._slopes(penalty) - targets) ** 2 for penalty in penalties.tolist()]
        return backend.to_host(backend.xp.stack(sums))

    def left_out_errors(self, weights: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """Like `squared_errors`, for the `weights` that it was fitted with, and each row left out in turn."""
        backend, xp = self._design.backend, self._design.backend.xp
        features, targets, placed = self._rows_on_axes(weights)
        inverses = 1.0 / (self._variances + backend.asarray(penalties, "float64"))
        leverages = placed[:, None] * ((features * features) @ inverses + 1 / float(weights.sum()))
        factors = placed[:, None] / xp.clip(1.0 - leverages, min=1e-12) ** 2
        sums = [
            factors[:, position] @ (features @ self._slopes(penalty) - targets) ** 2
            for position, penalty in enumerate(penalties.tolist())
        ]
        return backend.to_host(xp.stack(sums))

    def _rows_on_axes(self, weights: np.ndarray) -> tuple[Array, Array, Array]:
        """The centred features, the centred targets and the weights of the rows that have any."""
        design, backend, positions = self._design, self._design.backend, np.flatnonzero(weights)
        features = (backend.take_rows(design.features, positions) - self._centre) @ self._axes
        targets = backend.take_rows(design.rows.targets, positions) - self._mean
        return features, targets, backend.asarray(weights[positions], "float64")

    def squared_sizes(self, penalties: np.ndarray) -> np.ndarray:
        """The slopes' sums of squares, (penalties, s)."""
        backend = self._design.backend
        sums = [backend.xp.sum(self._slopes(penalty) ** 2, axis=0) for penalty in penalties.tolist()]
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
    n_tested = np.count_nonzero(rows.testing)
    excess = np.log1p(versions[-1].squared_sizes(penalties) / _USUAL_SLOPE**2)
    costs = n_tested / 2 * (np.log(errors) + _COST_OF_SIZE * excess) + excess
    left_out = versions[-1].left_out_errors(rows.training[-1], penalties)
    least_of_larger = np.minimum.accumulate(left_out[::-1], axis=0)[::-1]
    costs[left_out > _UNSTABLE * least_of_larger] = np.inf
    # Few rows can't tell penalties apart, so these are averaged by their likelihoods.
    likelihoods = np.exp(costs.min(axis=0) - costs)
    chosen = np.exp(np.log(penalties) @ likelihoods / likelihoods.sum(axis=0))
    return np.stack([version.coefficients(chosen) for version in versions])
