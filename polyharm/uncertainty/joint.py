"""How a model's errors vary together, from row to row and from sum to sum."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..backends import Array, Backend
from ..splines import ExactSpline, fit_exact
from ..terms.term import Term
from ..terms.terms import SplineTerm
from .calibrated import CalibratedDeviation

# Patches have no one process. That of an exact spline on about this many nearby points stands in for it.
_NEARBY_POINTS = 2000


class JointErrors:
    """The errors of the sum of some `terms` at the rows of a `matrix` (r, n). It works inside the backend's scope.

    Each is a smooth error, a wrong slope beyond the data, and noise. Only the noise is independent between rows.

    Args:
        of_gaps: (r, m), the variance that the rows' missing values add. It counts as noise.

    Attributes:
        noise: The noise's variances, (r, m).
        variances: Those of the whole errors, (r, m).
    """

    def __init__(self, deviation: CalibratedDeviation, terms: Sequence[Term], matrix: Array, of_gaps: Array) -> None:
        self._deviation, self._backend = deviation, terms[0].backend
        backend, doubts = self._backend, deviation.doubts
        self._rows = backend.asarray(matrix, "float64")
        smooth, noise = deviation.bind_variances(terms)(self._rows)
        self._smooth, self.noise = backend.xp.sqrt(smooth), noise + of_gaps
        self._distances = doubts.bind_distances(backend)(self._rows) if doubts else 0.0 * self._rows[:, :1]
        self._slopes = backend.asarray(doubts.slopes if doubts else np.zeros((1, smooth.shape[1])), "float64")
        self.variances = smooth + self._distances**2 @ self._slopes + self.noise

    @cached_property
    def _correlations(self) -> list[Array]:
        return [_correlation(process.spline, self._rows, self._backend) for process in self._deviation.processes]

    def covariance(self, weights: np.ndarray) -> Array:
        """(r, r): the total over the sums of their covariances without the noise, each times its weight (m,)."""
        placed = self._backend.asarray(weights, "float64")
        total = (self._distances * (self._slopes @ placed)) @ self._distances.mT
        for correlation, sums in zip(self._correlations, self._deviation.served, strict=True):
            if weights[sums].any():
                total += correlation * ((self._smooth[:, sums] * placed[sums]) @ self._smooth[:, sums].mT)
        return total

    def draws(self, count: int, generator: np.random.Generator) -> Array:
        """Gaussian errors (r, m, count)."""
        xp, n_rows = self._backend.xp, self.noise.shape[0]

        def mixed(matrix: Array, normals: Array) -> Array:
            return xp.reshape(matrix @ xp.reshape(normals, (normals.shape[0], -1)), (n_rows, -1, count))

        normals = self._normals(n_rows, count, generator)
        pairs = zip(self._correlations, self._deviation.served, strict=True)
        fields = xp.concat([mixed(_root(xp, correlation), normals[:, sums, :]) for correlation, sums in pairs], axis=1)
        slopes = xp.sqrt(self._slopes)[..., None] * self._normals(self._slopes.shape[0], count, generator)
        noise = xp.sqrt(self.noise)[..., None] * self._normals(n_rows, count, generator)
        return self._smooth[..., None] * fields + mixed(self._distances, slopes) + noise

    def variances_of_mixtures(self, basis: np.ndarray) -> Array:
        """The variances (r, s) of the draws' mixtures by a `basis` (m, s)."""
        backend, loadings = self._backend, self._deviation.loadings
        independent_parts = backend.xp.sqrt(self.noise), backend.xp.sqrt(self.variances - self.noise)
        total = self.variances @ backend.asarray(_unshared(loadings)[:, None] * basis**2, "float64")
        for loading in loadings:
            shared = backend.asarray(loading[:, None] * basis, "float64")
            total += sum((deviations @ shared) ** 2 for deviations in independent_parts)
        return total

    def _normals(self, n_rows: int, count: int, generator: np.random.Generator) -> Array:
        """Standard normals (n_rows, m, count) that are correlated only as the sums' errors are."""
        loadings = self._deviation.loadings
        normals = loadings.T @ generator.standard_normal((n_rows, len(loadings), count))
        normals += np.sqrt(_unshared(loadings))[:, None] * generator.standard_normal(normals.shape)
        return self._backend.asarray(normals, "float64")


def _unshared(loadings: np.ndarray) -> np.ndarray:
    """(m,): the share of each sum's variance that the loadings leave."""
    return np.maximum(1 - np.sum(loadings**2, axis=0), 0)


def _correlation(term: SplineTerm | None, rows: Array, backend: Backend) -> Array:
    """(r, r), under the posterior of a spline's process."""
    xp = backend.xp
    identity = xp.eye(rows.shape[0], dtype=xp.float64, device=backend.device)
    if term is None:
        return identity
    spline, (inputs, _) = term.function, term.inputs(rows, "float64")
    if not isinstance(spline, ExactSpline):
        inputs = inputs * backend.asarray(spline.metric, "float64")
        tree = KDTree(spline.samples.points, balanced_tree=False)
        count = min(max(_NEARBY_POINTS // rows.shape[0], 1), tree.n)
        points, values, smoothing = spline.samples.take(np.unique(tree.query(backend.to_host(inputs), count)[1]))
        spline = fit_exact(points, values[:, :1], kernel=spline.kernel, smoothing=smoothing, backend=backend)
    covariance = spline.covariance(inputs)
    # At an exact run the variance is only rounding, and so may the correlations be.
    deviations = xp.sqrt(xp.abs(xp.linalg.diagonal(covariance))) + 1e-150
    correlation = (covariance + covariance.mT) / (2 * deviations) / deviations[:, None]
    return xp.where(identity > 0, identity, xp.clip(correlation, -1.0, 1.0))


def _root(xp: Array, correlation: Array) -> Array:
    """R with R Rᵀ = `correlation`, or near it if rounding has left that indefinite. Its rows have length 1."""
    values, vectors = xp.linalg.eigh(correlation)
    root = (vectors * xp.sqrt(xp.maximum(values, xp.zeros_like(values)))) @ vectors.mT
    return root / xp.linalg.vector_norm(root, axis=1, keepdims=True)
