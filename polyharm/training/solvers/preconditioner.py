"""A Nyström preconditioner: a few rows of J nearly span its largest singular vectors."""

from collections.abc import Callable

from ...backends import Array
from ...model.kernel import TINY
from .system import System


def landmarks(n_equations: int) -> int:
    """How many rows of J Jᵀ to use."""
    return min(n_equations, 64 if n_equations < 8000 else 128)


def nystrom(system: System) -> Callable[[Array], Array]:
    """v -> α (Cᵀ W⁻¹ C + αI)⁻¹ v, where C = Z Jᵀ and W = Z Zᵀ for a few pooled rows Z of J."""
    problem, backend, total = system.problem, system.problem.backend, system.problem.processes.sum
    pooled = problem.pooled(landmarks(problem.n_equations))
    cross = backend.asarray(pooled.gram_with(problem), "float64")  # C
    corner = backend.asarray(pooled.dual_gram(), "float64")  # W
    alpha = backend.asarray(system.alpha, "float64")
    # Rounding can leave W just short of positive definite.
    jitter = 1e-5 * backend.xp.linalg.trace(corner)[:, None, None] + TINY
    by_factor = backend.cholesky(total(cross @ cross.mT) + alpha * corner, alpha * jitter)

    def precondition(vector: Array) -> Array:
        precise = backend.asarray(vector, "float64")
        spanned = by_factor(total(cross @ precise.mT)).mT @ cross
        return backend.xp.astype(precise - spanned, vector.dtype)

    return precondition
