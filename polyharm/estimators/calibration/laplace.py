"""A cascade's predictive deviation: a linearised Laplace approximation on a subset of the rows.

Linearised in its values, a cascade is a Gaussian process whose kernel is the training step's J Jᵀ.
Its prior variance, and its posterior variance given a few anchor rows, say how sensitive and how
unfamiliar a row is. Held-out errors then fit a log-linear map from those to the error's variance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from ...backends import Array, cached_property, spans
from ...model import Cascade
from ...training.step.batch import Batch, Pass
from ...training.step.problem import LinearProblem
from ..predictor.term import Term
from ..predictor.terms import CascadeTerm
from .deviation import Z_90, Deviation

CALIBRATION_ROWS = 2000
_RELATIVE_ALPHA = 0.05
# The variance grows with at least this power of the posterior variance, so it widens away from the data.
_LEAST_POWER = 0.4


def anchor_count(copies: int) -> int:
    """How many anchors to use. Their matrices hold copies × anchors² numbers: 1.3 MB up to 40 copies."""
    return max(64, int(400 / copies**0.5))


def _linearised(cascade: Cascade, inputs: Array) -> tuple[LinearProblem, Array]:
    forward = Pass(cascade, Batch(inputs, None))
    return forward.linearise(cascade.backend.xp.ones_like(forward.outputs)), forward.outputs


class _Posterior:
    """A cascade's Gaussian process, given anchors (m, inputs) on the host."""

    def __init__(self, cascade: Cascade, anchors: np.ndarray) -> None:
        backend, xp, m = cascade.backend, cascade.backend.xp, len(anchors)
        self._cascade = cascade
        with backend.scope(own_threads=True):
            self._anchors, _ = _linearised(cascade, backend.asarray(anchors, cascade.dtype))
            gram = backend.asarray(self._anchors.dual_gram(), "float64")
            alpha = _RELATIVE_ALPHA * xp.linalg.trace(gram)[:, None, None] / m
            identity = xp.zeros_like(gram) + xp.eye(m, dtype=gram.dtype, device=backend.device)
            self._inverse = backend.cholesky(gram, alpha)(identity)

    def signs(self, inputs: Array) -> Array:
        """What the log variance is linear in, (r, 4, s): 1, ln posterior, ln prior, and the squashed output."""
        cascade, backend, xp = self._cascade, self._cascade.backend, self._cascade.backend.xp
        problem, outputs = _linearised(cascade, backend.asarray(inputs, cascade.dtype))
        cross = backend.asarray(self._anchors.gram_with(problem), "float64")
        prior = backend.asarray(problem.diagonal(), "float64")
        posterior = xp.maximum(prior - backend.column_sums(cross * (self._inverse @ cross)), 1e-5 * prior)
        outputs = backend.asarray(outputs, "float64")
        logs = xp.log(cascade.by_row(posterior)), xp.log(cascade.by_row(prior))
        return xp.stack(xp.broadcast_arrays(xp.ones_like(outputs), *logs, xp.tanh(outputs / 2)), axis=1)


@dataclass(frozen=True, eq=False)
class LaplaceDeviation(Deviation):
    """ln variance = coefficients · (1, ln posterior, ln prior, output), for the predictor's first term.

    Attributes:
        anchors: Some training rows, scaled, on the host.
        coefficients: (4, s).
    """

    anchors: np.ndarray
    coefficients: np.ndarray
    kind = "laplace"

    @classmethod
    def fit(cls, term: CascadeTerm, anchors: Array, rows: Array, errors: Array) -> "LaplaceDeviation":
        """Calibrate on held-out `rows` and the predictor's `errors` there. `anchors` are training rows."""
        backend = term.backend
        scaled_anchors = backend.to_host(term.inputs(anchors, term.dtype)[0])
        posterior, inputs = _Posterior(term.function, scaled_anchors), term.inputs(rows, term.dtype)[0]
        signs = [backend.to_host(posterior.signs(inputs[span, :])) for span in spans(rows.shape[0], 512)]
        return cls(scaled_anchors, _likeliest(np.concat(signs), backend.to_host(errors) ** 2 + 1e-14))

    @cached_property
    def _posteriors(self) -> dict[Term, _Posterior]:
        return {}

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        term, xp = terms[0], terms[0].backend.xp
        if term not in self._posteriors:
            self._posteriors[term] = _Posterior(term.function, self.anchors)
        posterior, coefficients = self._posteriors[term], term.backend.asarray(self.coefficients, "float64")

        def deviation(rows: Array) -> Array:
            signs = posterior.signs(term.inputs(rows, term.dtype)[0])
            return xp.exp(0.5 * xp.sum(signs * coefficients, axis=1))

        return deviation


def _likeliest(signs: np.ndarray, squared_errors: np.ndarray) -> np.ndarray:
    """The coefficients (4, s) under which the errors are likeliest as Gaussians, with a weak prior."""
    n_rows, s = squared_errors.shape
    means = signs.mean(axis=0) * np.array([0, 1, 1, 1])[:, None]
    centred, typical = signs - means, squared_errors.mean(axis=0)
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
    level = np.clip(ratios.mean(axis=0), *np.quantile(ratios, [0.88, 0.92], axis=0) / Z_90**2)
    coefficients[0] += np.log(level) - np.sum(coefficients * means, axis=0)
    return coefficients
