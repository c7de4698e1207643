"""The equations of a stack of exact splines: (K + S) λ + P β = y and Pᵀλ = 0, where S is the smoothing.

K + S is positive definite only for the λ that obey Pᵀλ = 0. Let Q span P's columns, and let Π = I − QRᵀ remove
a least-squares fit of them with weights W. Then A = Π (K + S) Πᵀ + QRᵀW⁻¹ is positive definite, and λ = A⁻¹ Π y.
So a Cholesky factorisation serves, at half the cost of LU.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..backends import Array, Cholesky, spans
from .basis import Basis, Coefficients
from .clusters import members_by_size
from .polynomials import polynomials_of

#: The largest matrix, in elements, that is kept beside its factor. Larger ones are computed again.
_LARGEST_KEPT = 2**22
_MOST_RAISES = 12
#: Below this precision, beside the size of its row of the matrix, the tail can't do without a point.
LEAST_PRECISION = 1e-9


class _Pivoted(Cholesky):
    """Solves by LU, as the generic form does, on any backend."""

    def __call__(self, right: Array) -> Array:
        try:
            return super().__call__(right)
        except RuntimeError:  # what torch raises for a singular matrix
            return right * np.nan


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
        # Near and trusted points get the weight, so that Π doesn't spread the others' large entries.
        self._sizes = basis.magnitudes + smoothing  # W⁻¹
        self._monomials = basis.tail_matrix(basis.points)
        self._polynomials = polynomials_of(self._monomials, 1.0 / self._sizes, backend)
        self._span, self._dual = self._polynomials.span, self._polynomials.dual

        matrix = self._over_rows(lambda span: basis.kernel_matrix(basis.points[:, span, :]))
        self._matrix = matrix if count * count <= _LARGEST_KEPT else None
        self._pushed = (
            self._over_rows(lambda span: matrix[:, span, :] @ self._dual) + smoothing * self._dual
        )  # (K + S) R
        self._core = self._dual.mT @ self._pushed  # Rᵀ (K + S) R
        projected = self._projected(matrix)
        self._solve: Cholesky
        if pivoting:
            self._solve = _Pivoted(backend.xp, projected)
        else:
            no_shift = backend.xp.zeros((copies, 1, 1), dtype=backend.xp.float64, device=backend.device)
            self._solve = backend.cholesky(projected, no_shift, overwrite=True)

    def _over_rows(self, function: Callable[[slice], Array]) -> Array:
        """Join ``function(span) -> (c, rows, m)`` over cache-sized spans of the points."""
        backend, xp = self.basis.backend, self.basis.backend.xp
        if len(self._spans) == 1:
            return function(self._spans[0])
        joined = backend.join_rows(
            lambda span: xp.permute_dims(function(span), (1, 0, 2)), self._spans, cost=10.0 * backend.chunk_elements
        )
        return xp.permute_dims(joined, (1, 0, 2))

    def _projected(self, matrix: Array) -> Array:
        """A, as K + S plus a matrix of low rank. A large K is overwritten."""
        backend, xp = self.basis.backend, self.basis.backend.xp
        half = 0.5 * (self._span @ self._core + self._sizes * self._dual) - self._pushed
        left = xp.concat([self._span, half], axis=-1)
        right = xp.concat([half.mT, self._span.mT], axis=1)
        if self._matrix is None:

            def update(span: slice) -> None:
                nonlocal matrix
                rows = (slice(None), span, slice(None))
                matrix = backend.assign(matrix, rows, matrix[rows] + left[rows] @ right)

            backend.map(update, self._spans, cost=10.0 * backend.chunk_elements)
            projected = matrix
        else:
            projected = left @ right
            projected += matrix
        copies, count, _ = projected.shape
        flat = xp.reshape(projected, (copies, count * count))
        diagonal = (slice(None), slice(None, None, count + 1))
        flat = backend.assign(flat, diagonal, flat[diagonal] + self.smoothing[..., 0])
        return xp.reshape(flat, (copies, count, count))

    def _without_polynomials(self, values: Array) -> Array:
        return values - self._span @ (self._dual.mT @ values)

    def solve(self, values: Array) -> Coefficients:
        """λ and β for values (c, k, s)."""
        radial = self._solve(self._without_polynomials(values))
        radial = radial - self._dual @ (self._span.mT @ radial)  # Pᵀλ = 0 to rounding, or far values would drift
        tail = self._polynomials.mixing @ (self._dual.mT @ values - self._pushed.mT @ radial)
        return Coefficients(radial, tail)

    def fitted(self, coefficients: Coefficients) -> Array:
        """The splines' values at their own points, (c, k, s). Adding ``smoothing * radial`` should give y."""
        basis = self.basis
        if self._matrix is None:
            return self._over_rows(lambda span: basis.values(basis.points[:, span, :], coefficients))
        return self._matrix @ coefficients.radial + self._monomials @ coefficients.tail

    def is_factorised(self) -> Array:
        """(c,): whether rounding left the matrix definite."""
        return self.basis.backend.xp.isfinite(self._solve.log_determinant())

    def freedom(self) -> Array:
        """(c,): the number of points less the rank of the tail."""
        return self.basis.points.shape[1] - self.basis.backend.xp.sum(self._polynomials.determined, axis=(1, 2))

    def log_determinant(self) -> Array:
        """(c,): ln |Nᵀ (K + S) N|, for an orthonormal basis N of the λ with Pᵀλ = 0.

        Minus twice the restricted log-likelihood is this, plus ``freedom * ln(yᵀλ / freedom)``, plus a constant.
        """
        backend, xp = self.basis.backend, self.basis.backend.xp
        identity = xp.eye(self._span.shape[2], dtype=xp.float64, device=backend.device)
        gram = self._span.mT @ (self._sizes * self._dual) + identity * (1.0 - self._polynomials.determined)
        return self._solve.log_determinant() - xp.linalg.slogdet(gram)[1]

    def projected_inverse(self) -> Array:
        """(c, k, k): the symmetric matrix that takes y to λ."""
        return self._solve.inverse() - self._dual @ (self._span / self._sizes).mT

    def leave_one_out(self, radial: Array) -> tuple[Array, Array]:
        """Each value less its prediction from the other points (c, k, s), by Rippa's formula.

        Also the variances of those residuals (c, k, 1), smoothing included. Where the tail can't do without a
        point, its variance is infinite and its residual 0.
        """
        xp = self.basis.backend.xp
        precision = xp.linalg.diagonal(self.projected_inverse())[..., None]
        needed = precision * self._sizes < LEAST_PRECISION
        variances = xp.where(needed, xp.full_like(precision, xp.inf), 1.0 / precision)
        return xp.where(needed, xp.zeros_like(radial), radial * variances), variances

    def leave_groups_out(self, radial: Array, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`leave_one_out`, on the host, with each point's whole group left out. `groups` (c, k) numbers them from 0."""
        left_out = LeftOutGroups(self, groups)
        return left_out.residuals(radial), left_out.variances

    def variance(self, rows: Array) -> Array:
        """(c, r): the Gaussian process's posterior variance at rows (c, r, n), for unit amplitude and without noise."""
        basis, xp = self.basis, self.basis.backend.xp
        polynomial, pull, covariance, unknown = self._variance_parts(rows)
        prior = basis.peak[..., 0] + 2.0 * xp.vecdot(polynomial, pull)
        explained = self._solve.energies(covariance)
        return xp.abs(prior - explained) + xp.vecdot(unknown, unknown)

    def covariance(self, rows: Array) -> Array:
        """(c, r, r): the covariance between the rows, whose diagonal is `variance`."""
        basis = self.basis
        polynomial, pull, covariance, unknown = self._variance_parts(rows)
        kernels = Basis(rows, basis.kernel, basis.degree, basis.backend, basis.frame).kernel_matrix(rows)
        prior = kernels + polynomial @ pull.mT + pull @ polynomial.mT
        return prior - covariance.mT @ self._solve(covariance) + unknown @ unknown.mT

    def _variance_parts(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """A variance is the error of the polynomial alone, less the part of it that the kernels explain.

        The product of the first two parts (c, r, q) gives that error, and the third (c, k, r) is its covariance with
        the points. The fourth (c, r, q) is for slopes that the points leave unknown.
        """
        basis, xp = self.basis, self.basis.backend.xp
        kernels, monomials = basis.kernel_matrix(rows), basis.tail_matrix(rows)
        polynomial = monomials @ self._polynomials.mixing
        pull = 0.5 * polynomial @ self._core - kernels @ self._dual
        covariance = self._without_polynomials(kernels.mT - self._pushed @ polynomial.mT)
        # Points on a line say nothing of the slope across it, which is then taken to be as large as any other.
        unknown = xp.sqrt(xp.min(basis.magnitudes, axis=1, keepdims=True)) * (monomials @ self._polynomials.unknown)
        return polynomial, pull, covariance, unknown


class LeftOutGroups:
    """Rippa's formula for groups (c, k): a group's residuals are its λ over its block of the projected inverse.

    Attributes:
        variances: (c, k, 1), on the host: those of the residuals.
        precisions: (c, k), on the host: the projected inverse's diagonal.
    """

    def __init__(self, system: System, groups: np.ndarray) -> None:
        backend, (copies, count) = system.basis.backend, groups.shape
        entries = backend.xp.reshape(system.projected_inverse(), (-1,))
        roots = np.sqrt(backend.to_host(system._sizes)).reshape(-1, 1)
        variances, diagonal = np.full(copies * count, np.inf), np.zeros(copies * count)
        self._backend, self._covariances = backend, []
        for members in members_by_size(groups):
            places = members[:, :, None] * count + members[:, None, :] % count
            blocks = backend.to_host(backend.take_rows(entries, places.ravel())).reshape(places.shape)
            diagonal[members] = np.linalg.diagonal(blocks)
            scales = roots[members] * roots[members].mT
            precisions, directions = np.linalg.eigh(np.nan_to_num(blocks * scales, posinf=0.0, neginf=0.0))
            spare = precisions[:, 0] > LEAST_PRECISION
            covariances = scales[spare] * ((directions[spare] / precisions[spare, None, :]) @ directions[spare].mT)
            self._covariances.append((members[spare], covariances))
            variances[members[spare]] = np.linalg.diagonal(covariances)
        self.variances, self.precisions = variances.reshape(copies, count, 1), diagonal.reshape(copies, count)

    def residuals(self, radial: Array) -> np.ndarray:
        """(c, k, s), on the host, for the kernels' coefficients of any values."""
        coefficients = self._backend.to_host(radial).reshape(-1, radial.shape[2])
        residuals = np.zeros_like(coefficients)
        for members, covariances in self._covariances:
            residuals[members] = covariances @ coefficients[members]
        return residuals.reshape(radial.shape)


def rounding_floor(basis: Basis) -> Array:
    """(c, k, 1): a smoothing that is just large enough to keep any of the matrices definite in float64."""
    return 2e-16 * (basis.points.shape[1] + 50) * basis.magnitudes


def steadier_smoothings(basis: Basis, smoothing: Array) -> Iterator[Array]:
    """The smoothing (c, k, 1), raised to higher and higher floors, to try in turn on a system that is near singular."""
    floor = rounding_floor(basis)
    for raises in range(_MOST_RAISES):
        yield basis.backend.xp.maximum(smoothing, 100.0**raises * floor)


def process_of(basis: Basis, smoothing: Array) -> System:
    """The system of the Gaussian process behind a spline, with as much more smoothing as float64 needs to factorise it.

    Its `smoothing` is what was used.
    """
    xp, degree = basis.backend.xp, max(basis.degree, basis.kernel.least_degree)
    basis = Basis(basis.points, basis.kernel, degree, basis.backend, basis.frame)
    attempts = steadier_smoothings(basis, smoothing)
    system = System(basis, next(attempts))
    for raised in attempts:
        factorised = system.is_factorised()[:, None, None]
        if xp.all(factorised):
            break
        system = System(basis, xp.where(factorised, system.smoothing, raised))
    return system
