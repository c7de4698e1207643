"""The equations of a stack of exact splines: (K + S) λ + P β = y and Pᵀλ = 0, where S is the smoothing.

K + S is positive definite only for the λ that obey Pᵀλ = 0. Let Q span P's columns, let RᵀQ = I, and let
Π = I − QRᵀ, which removes polynomials. Then A = Π (K + S) Πᵀ + QQᵀ is positive definite, and λ = A⁻¹ Π y.
So a Cholesky factorisation serves, at half the cost of LU.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..backends import Array, spans
from .basis import Basis, Coefficients

#: Polynomials that are this small on the points, as across a line, are left out of the tail.
_RANK_TOLERANCE = 1e-10
#: The largest matrix, in elements, that is kept beside its factor. Larger ones are computed again.
_LARGEST_KEPT = 2**22


class System:
    """The factorised equations for a `basis` and each point's `smoothing` (c, k, 1).

    If rounding leaves a matrix indefinite, its answers may be anything: check them with `fitted`.

    Args:
        pivoting: Solve by LU, which a tail below the kernel's least degree needs. No factor is then kept.
    """

    def __init__(self, basis: Basis, smoothing: Array, *, pivoting: bool = False) -> None:
        self.basis, self.smoothing = basis, smoothing
        backend = basis.backend
        copies, count, _ = basis.points.shape
        self._spans = spans(count, max(1, backend.chunk_elements // count))
        self._span_polynomials()

        matrix = self._kernel_matrix()
        self._matrix = matrix if count * count <= _LARGEST_KEPT else None
        self._pushed = matrix @ self._dual + smoothing * self._dual  # (K + S) R
        self._core = self._dual.mT @ self._pushed  # Rᵀ (K + S) R
        projected = self._projected(matrix)
        self._solve: Callable[[Array], Array]
        if pivoting:
            self._solve = partial(self._solve_by_lu, projected)
        else:
            no_shift = backend.xp.zeros((copies, 1, 1), dtype=backend.xp.float64, device=backend.device)
            self._solve = backend.cholesky(projected, no_shift, overwrite=True)

    def _span_polynomials(self) -> None:
        """Find Q and R. R leans on near and trusted points, so that Π doesn't spread the others' large entries."""
        basis, xp = self.basis, self.basis.backend.xp
        monomials = basis.tail_matrix(basis.points)
        trust = 1.0 / xp.sqrt(basis.magnitudes + self.smoothing)
        left, singular, right = xp.linalg.svd(trust * monomials, full_matrices=False)
        singular = singular[:, None, :]
        determined = singular > _RANK_TOLERANCE * singular[..., :1]
        self._determined = xp.astype(determined, xp.float64)
        self._directions = right.mT * self._determined
        self._to_span = self._directions / xp.where(determined, singular, xp.ones_like(singular))
        self._span = monomials @ self._to_span  # Q
        self._dual = trust * left * self._determined  # R

    def _over_rows(self, function: Callable[[slice], Array]) -> Array:
        """Join ``function(span) -> (c, rows, m)`` over cache-sized spans of the points."""
        backend, xp = self.basis.backend, self.basis.backend.xp
        if len(self._spans) == 1:
            return function(self._spans[0])
        joined = backend.join_rows(
            lambda span: xp.permute_dims(function(span), (1, 0, 2)), self._spans, cost=10.0 * backend.chunk_elements
        )
        return xp.permute_dims(joined, (1, 0, 2))

    def _kernel_matrix(self) -> Array:
        return self._over_rows(lambda span: self.basis.kernel_matrix(self.basis.points[:, span, :]))

    def _projected(self, matrix: Array) -> Array:
        """A, as K + S plus a matrix of low rank. A large K is overwritten."""
        backend, xp = self.basis.backend, self.basis.backend.xp
        half = 0.5 * (self._span @ self._core + self._span) - self._pushed
        left = xp.concat([self._span, half], axis=-1)
        right = xp.concat([half.mT, self._span.mT], axis=1)
        if self._matrix is None:
            for span in self._spans:
                rows = (slice(None), span, slice(None))
                matrix = backend.assign(matrix, rows, matrix[rows] + left[rows] @ right)
            projected = matrix
        else:
            projected = left @ right
            projected += matrix
        copies, count, _ = projected.shape
        flat = xp.reshape(projected, (copies, count * count))
        diagonal = (slice(None), slice(None, None, count + 1))
        flat = backend.assign(flat, diagonal, flat[diagonal] + self.smoothing[..., 0])
        return xp.reshape(flat, (copies, count, count))

    def _solve_by_lu(self, matrix: Array, right: Array) -> Array:
        try:
            return self.basis.backend.xp.linalg.solve(matrix, right)
        except (np.linalg.LinAlgError, RuntimeError):  # what NumPy and torch raise for a singular matrix
            return right * np.nan

    def _without_polynomials(self, values: Array) -> Array:
        return values - self._span @ (self._dual.mT @ values)

    def solve(self, values: Array) -> Coefficients:
        """λ and β for values (c, k, s)."""
        radial = self._solve(self._without_polynomials(values))
        radial = radial - self._dual @ (self._span.mT @ radial)  # Pᵀλ = 0 to rounding, or far values would drift
        tail = self._to_span @ (self._dual.mT @ values - self._pushed.mT @ radial)
        return Coefficients(radial, tail)

    def fitted(self, coefficients: Coefficients) -> Array:
        """The splines' values at their own points, (c, k, s). Adding ``smoothing * radial`` should give y."""
        basis = self.basis
        if self._matrix is None:
            return self._over_rows(lambda span: basis.values(basis.points[:, span, :], coefficients))
        return self._matrix @ coefficients.radial + basis.tail_matrix(basis.points) @ coefficients.tail

    def freedom(self) -> Array:
        """(c,): the number of points less the rank of the tail."""
        return self.basis.points.shape[1] - self.basis.backend.xp.sum(self._determined, axis=(1, 2))

    def log_determinant(self) -> Array:
        """(c,): ln |Nᵀ (K + S) N|, for an orthonormal basis N of the λ with Pᵀλ = 0.

        Minus twice the restricted log-likelihood is this, plus ``freedom * ln(yᵀλ / freedom)``, plus a constant.
        """
        backend, xp = self.basis.backend, self.basis.backend.xp
        identity = xp.eye(self._span.shape[2], dtype=xp.float64, device=backend.device)
        gram = self._span.mT @ self._span + identity * (1.0 - self._determined)
        return self._log_determinant_of_projected() - xp.linalg.slogdet(gram)[1]

    def _log_determinant_of_projected(self) -> Array:
        return self.basis.backend.xp.linalg.slogdet(self._projected(self._kernel_matrix()))[1]

    def projected_inverse(self) -> Array:
        """(c, k, k): the symmetric matrix that takes y to λ."""
        backend, xp = self.basis.backend, self.basis.backend.xp
        copies, count, _ = self.basis.points.shape
        identity = xp.eye(count, dtype=xp.float64, device=backend.device)
        return self._solve(xp.stack([identity] * copies)) - self._dual @ self._dual.mT

    def leave_one_out(self, radial: Array) -> tuple[Array, Array]:
        """Each value less its prediction from the other points (c, k, s), by Rippa's formula.

        Also the variances of those residuals (c, k, 1), smoothing included. Where the tail can't do without a
        point, its variance is infinite and its residual 0.
        """
        xp = self.basis.backend.xp
        precision = xp.linalg.diagonal(self.projected_inverse())[..., None]
        needed = precision * (self.basis.magnitudes + self.smoothing) < 1e-9
        variances = xp.where(needed, xp.full_like(precision, xp.inf), 1.0 / precision)
        return xp.where(needed, xp.zeros_like(radial), radial * variances), variances

    def variance(self, rows: Array) -> Array:
        """(c, r): the Gaussian process's posterior variance at rows (c, r, n), for unit amplitude and without noise."""
        basis, xp = self.basis, self.basis.backend.xp
        kernels, monomials = basis.kernel_matrix(rows), basis.tail_matrix(rows)
        # The error of the polynomial alone, less the part of it that the kernels explain.
        polynomial = monomials @ self._to_span
        prior = basis.peak[..., 0] + xp.vecdot(polynomial, polynomial @ self._core - 2.0 * (kernels @ self._dual))
        covariance = self._without_polynomials(kernels.mT - self._pushed @ polynomial.mT)
        explained = xp.sum(covariance * self._solve(covariance), axis=1)
        # Points on a line say nothing of the slope across it, which is then taken to be as large as any other.
        unknown = monomials - (monomials @ self._directions) @ self._directions.mT
        return xp.abs(prior - explained) + xp.min(basis.magnitudes, axis=1) * xp.vecdot(unknown, unknown)


def rounding_floor(basis: Basis) -> Array:
    """(c, k, 1): a smoothing that is just large enough to keep any of the matrices definite in float64."""
    return 2e-16 * (basis.points.shape[1] + 50) * basis.magnitudes


def process_of(basis: Basis, smoothing: Array) -> System:
    """The system of the Gaussian process behind a spline, for variances. It can always be factorised."""
    degree = max(basis.degree, basis.kernel.least_degree)
    basis = Basis(basis.points, basis.kernel, degree, basis.backend, basis.frame)
    return System(basis, basis.backend.xp.maximum(smoothing, rounding_floor(basis)))
