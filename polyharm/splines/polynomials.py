"""The polynomials that a spline's tail spans at its points, and a way to remove them from values."""

from typing import NamedTuple

from ..backends import Array, Backend

#: Polynomials that are this small on the points, as across a line, are left out of the tail.
_RANK_TOLERANCE = 1e-10
#: How far RᵀQ may be from I.
_DUALITY_TOLERANCE = 1e-10


class Polynomials(NamedTuple):
    """For monomials P (c, k, q) and weights W, with QᵀWQ invertible but for Q's columns of zeros.

    Attributes:
        span: Q = P T, (c, k, m).
        dual: R = W Q (QᵀWQ)⁻¹, (c, k, m). Rᵀy is the weighted least-squares fit to y.
        mixing: T, (c, q, m).
        determined: (c, 1, m): 1 for each of Q's columns, or 0 if the points don't determine it and it is 0.
        unknown: (c, q, q): projects on to the combinations of monomials that are not determined.
    """

    span: Array
    dual: Array
    mixing: Array
    determined: Array
    unknown: Array


def polynomials_of(monomials: Array, weights: Array, backend: Backend) -> Polynomials:
    """By the normal equations where those are accurate, which is several times faster, and otherwise by SVD."""
    xp = backend.xp
    copies, _, size = monomials.shape
    identity = xp.broadcast_to(xp.eye(size, dtype=xp.float64, device=backend.device), (copies, size, size))
    weighted = weights * monomials
    if size == 1:  # a constant, as in every likelihood that is tuned, or zeros for no tail
        total = monomials.mT @ weighted
        determined = xp.astype(total > 0, xp.float64)
        return Polynomials(monomials, weighted / (total + (1 - determined)), determined, determined, 1 - determined)
    no_shift = xp.zeros_like(weights[:, :1, :])
    dual = weighted @ backend.cholesky(monomials.mT @ weighted, no_shift, overwrite=True).inverse()
    if xp.max(xp.abs(dual.mT @ monomials - identity)) < _DUALITY_TOLERANCE:
        return Polynomials(monomials, dual, identity, xp.ones_like(identity[:, :1, :]), xp.zeros_like(identity))

    roots = xp.sqrt(weights)
    left, singular, right = xp.linalg.svd(roots * monomials, full_matrices=False)
    singular = singular[:, None, :]
    large = singular > _RANK_TOLERANCE * singular[..., :1]
    determined = xp.astype(large, xp.float64)
    directions = right.mT * determined
    mixing = directions / xp.where(large, singular, xp.ones_like(singular))
    unknown = identity - directions @ directions.mT
    return Polynomials(monomials @ mixing, roots * left * determined, mixing, determined, unknown)
