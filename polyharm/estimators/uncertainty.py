"""A regressor's predictive deviation: a linearised Laplace approximation on a subset of the rows.

Linearised in its values, a cascade is a Gaussian process whose kernel is the training step's J Jᵀ.
Its prior variance, and its posterior variance given a few anchor rows, say how sensitive and how
unfamiliar a row is. Held-out errors then fit a log-linear map from those to the error's variance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ..backends import Array, spans
from ..model import Cascade
from ..training.step.batch import Batch, Pass
from ..training.step.problem import LinearProblem

CALIBRATION_ROWS = 2000
_RELATIVE_ALPHA = 0.05
# The variance grows with at least this power of the posterior variance, so it widens away from the data.
_LEAST_POWER = 0.4
_Z_90 = 1.6449


def anchor_count(copies: int) -> int:
    """How many anchors to use. Their matrices hold copies × anchors² numbers: 1.3 MB up to 40 copies."""
    return max(64, int(400 / copies**0.5))


def _linearised(cascade: Cascade, rows: Array) -> tuple[LinearProblem, Array]:
    forward = Pass(cascade, Batch(rows, None))
    return forward.linearise(cascade.backend.xp.ones_like(forward.outputs)), forward.outputs


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """ln variance = coefficients · (1, ln posterior, ln prior, output), in the cascade's units.

    Attributes:
        anchors: Some training rows, scaled, on the host.
        coefficients: (4, s).
    """

    anchors: np.ndarray
    coefficients: np.ndarray

    def __getstate__(self) -> dict[str, Any]:
        return {"anchors": self.anchors, "coefficients": self.coefficients}

    @cached_property
    def _prepared(self) -> dict[Cascade, tuple[LinearProblem, Array]]:
        return {}

    def prepare(self, cascade: Cascade) -> tuple[LinearProblem, Array]:
        """The anchors' Jacobian, and (J Jᵀ + αI)⁻¹ on them."""
        if cascade not in self._prepared:
            backend, xp = cascade.backend, cascade.backend.xp
            with backend.scope(own_threads=True):
                problem, _ = _linearised(cascade, backend.asarray(self.anchors, cascade.dtype))
                gram = backend.asarray(problem.dual_gram(), "float64")
                alpha = _RELATIVE_ALPHA * xp.linalg.trace(gram)[:, None, None] / len(self.anchors)
                identity = xp.zeros_like(gram) + backend.asarray(np.eye(len(self.anchors)), "float64")
                self._prepared[cascade] = problem, backend.cholesky(gram, alpha)(identity)
        return self._prepared[cascade]

    def _features(self, cascade: Cascade, rows: Array) -> tuple[Array, Array]:
        """The features (r, 4, s), and the outputs."""
        backend, xp = cascade.backend, cascade.backend.xp
        anchors, inverse = self.prepare(cascade)
        problem, outputs = _linearised(cascade, rows)
        cross, prior = (backend.asarray(array, "float64") for array in (anchors.gram_with(problem), problem.diagonal()))
        posterior = xp.maximum(prior - backend.column_sums(cross * (inverse @ cross)), 1e-5 * prior)
        outputs = backend.asarray(outputs, "float64")
        columns = (
            xp.ones_like(outputs),
            xp.log(cascade.by_row(posterior)),
            xp.log(cascade.by_row(prior)),
            xp.tanh(outputs / 2),
        )
        return xp.stack(xp.broadcast_arrays(*columns), axis=1), outputs

    def deviation(self, cascade: Cascade, rows: Array) -> Array:
        """The standard deviation (r, s) of the error at scaled rows."""
        xp, features = cascade.backend.xp, self._features(cascade, rows)[0]
        return xp.exp(0.5 * xp.sum(features * cascade.backend.asarray(self.coefficients, "float64"), axis=1))

    @classmethod
    def fit(cls, cascade: Cascade, anchors: Array, rows: Array, targets: Array) -> "Uncertainty":
        """Calibrate on held-out scaled `rows` and their `targets`."""
        backend = cascade.backend
        blank = cls(backend.to_host(anchors), np.zeros((4, cascade.widths[-1])))
        parts = []
        for span in spans(rows.shape[0], 512):
            features, outputs = blank._features(cascade, rows[span, :])
            errors = outputs - backend.asarray(targets[span, :], "float64")
            parts.append(backend.to_host(backend.xp.concat([features, errors[:, None, :]], axis=1)))
        table = np.concat(parts)
        return replace(blank, coefficients=_likeliest(table[:, :4], table[:, 4] ** 2 + 1e-14))


def _likeliest(features: np.ndarray, squared_errors: np.ndarray) -> np.ndarray:
    """The coefficients (4, s) under which the errors are likeliest as Gaussians, with a weak prior."""
    n_rows, s = squared_errors.shape
    means = features.mean(axis=0) * np.array([0, 1, 1, 1])[:, None]
    centred, typical = features - means, squared_errors.mean(axis=0)
    prior = np.array([0, 0.5, 0, 0])[:, None]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(4, s)
        log_variance = np.einsum("rfs,fs->rs", centred, coefficients)
        ratio = squared_errors / typical * np.exp(np.minimum(-log_variance, 50))
        value = np.sum(log_variance + ratio) + 10 * np.sum((coefficients - prior)[1:] ** 2)
        gradient = np.einsum("rfs,rs->fs", centred, 1 - ratio)
        gradient[1:] += 20 * (coefficients - prior)[1:]
        return value / n_rows, gradient.ravel() / n_rows

    bounds = np.repeat([(-20, 20), (_LEAST_POWER, 3), (0, 3), (-5, 5)], s, axis=0)
    start = np.repeat(prior, s, axis=1).ravel()
    coefficients = minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": 40}).x.reshape(4, s)
    # Errors are seldom Gaussian, so the level is moved as far as it takes for 90% intervals to cover 88–92%.
    ratios = squared_errors / np.exp(np.einsum("rfs,fs->rs", centred, coefficients))
    level = np.clip(ratios.mean(axis=0), *np.quantile(ratios, [0.88, 0.92], axis=0) / _Z_90**2)
    coefficients[0] += np.log(level) - np.sum(coefficients * means, axis=0)
    return coefficients
