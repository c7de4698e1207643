"""A cascade's predictive deviation: a linearised Laplace approximation on a subset of the rows.

Linearised in its values, a cascade is a Gaussian process whose kernel is the training step's J Jᵀ.
Its prior variance, and its posterior variance given a few anchor rows, say how sensitive and how
unfamiliar a row is. Held-out errors then fit a log-linear map from those to the error's variance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtrit

from ..backends import Array, cached_property
from ..model import Cascade
from ..terms.term import Term, summed
from ..training.step.batch import Batch, Pass
from ..training.step.problem import LinearProblem
from .deviation import Z_90, Deviation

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
    """ln variance = coefficients · (1, ln posterior, ln prior, output), plus a variance for leaving the data's box.

    Attributes:
        anchors: Some training rows, scaled, on the host. Without them, the two logarithms are left out.
        coefficients: (4, s).
        term: The position of the term whose cascade the anchors are for.
        box: (3, n): each column's least and greatest value, and the deviation that a unit's step beyond those adds.
    """

    anchors: np.ndarray | None
    coefficients: np.ndarray
    term: int = 0
    box: np.ndarray | None = None
    kind = "laplace"

    def __getstate__(self) -> dict[str, Any]:
        return self.record()  # processes exchange deviations, and not their caches on a device

    @cached_property
    def _posteriors(self) -> dict[Term, _Posterior]:
        return {}

    def signs(self, terms: Sequence[Term], rows: Array) -> Array:
        """What the log variance is linear in, (r, 4, s)."""
        if self.anchors is None:
            backend = terms[0].backend
            return output_signs(backend.xp, backend.asarray(summed(terms, rows, "float32"), "float64"))
        term = terms[self.term]
        return self._posterior(term, self.anchors).signs(term.inputs(rows, term.dtype)[0])

    def _posterior(self, term: Term, anchors: np.ndarray) -> _Posterior:
        if term not in self._posteriors:
            self._posteriors[term] = _Posterior(term.function, anchors)
        return self._posteriors[term]

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        backend, xp = terms[0].backend, terms[0].backend.xp
        if self.anchors is not None:
            self._posterior(terms[self.term], self.anchors)  # once, and not on each thread
        coefficients = backend.asarray(self.coefficients, "float64")
        box = None if self.box is None else backend.asarray(self.box, "float64")

        def deviation(rows: Array) -> Array:
            variance = xp.exp(xp.sum(self.signs(terms, rows) * coefficients, axis=1))
            if box is not None:
                rows = backend.asarray(rows, "float64")
                beyond = xp.maximum(xp.maximum(box[0, :] - rows, rows - box[1, :]), xp.zeros_like(rows))
                variance += xp.sum((beyond * box[2, :]) ** 2, axis=1, keepdims=True)
            return xp.sqrt(variance)

        return deviation


def output_signs(xp: Any, outputs: Array) -> Array:
    """The signs (r, 4, s) of a model that has no anchors."""
    zeros = xp.zeros_like(outputs)
    return xp.stack([zeros + 1.0, zeros, zeros, xp.tanh(outputs / 2)], axis=1)


def likeliest(signs: np.ndarray, squared_errors: np.ndarray, n_independent: int) -> np.ndarray:
    """The coefficients (4, s) under which the errors are likeliest as Gaussians, with a weak prior."""
    n_rows, s = squared_errors.shape
    means = signs.mean(axis=0) * np.array([0, 1, 1, 1])[:, None]
    centred, typical = signs - means, squared_errors.mean(axis=0)
    strength = 10 * n_rows / n_independent  # rows of one group tell little more than one of them
    prior = np.array([0, 0.5, 0, 0])[:, None]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(4, s)
        log_variance = np.einsum("rfs,fs->rs", centred, coefficients)
        ratio = squared_errors / typical * np.exp(np.minimum(-log_variance, 50))
        value = np.sum(log_variance + ratio) + strength * np.sum((coefficients - prior)[1:] ** 2)
        gradient = np.einsum("rfs,rs->fs", centred, 1 - ratio)
        gradient[1:] += 2 * strength * (coefficients - prior)[1:]
        return value / n_rows, gradient.ravel() / n_rows

    bounds = np.repeat([(-20, 20), (_LEAST_POWER, 3), (0, 3), (-5, 5)], s, axis=0)
    start = np.repeat(prior, s, axis=1).ravel()
    coefficients = minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": 40}).x.reshape(4, s)
    # Errors are seldom Gaussian, so the level is moved as far as it takes for 90% intervals to cover 88–92%.
    ratios = squared_errors / np.exp(np.einsum("rfs,fs->rs", centred, coefficients))
    level = np.clip(ratios.mean(axis=0), *np.quantile(ratios, [0.88, 0.92], axis=0) / Z_90**2)
    level *= (stdtrit(max(n_independent - 1, 2), 0.95) / Z_90) ** 2  # few errors leave the level itself unsure
    coefficients[0] += np.log(level) - np.sum(coefficients * means, axis=0)
    return coefficients
