"""A Nyström preconditioner: a few rows of J nearly span its largest singular vectors."""

from collections.abc import Callable

from ...backends import Array
from ...model.kernel import TINY
from .system import System


def landmarks(n_rows: int) -> int:
    """How many rows of J Jᵀ to use."""
    return min(n_rows, 64 if n_rows < 8000 else 128)


def nystrom(system: System) -> Callable[[Array], Array]:
    """v -> α (Cᵀ W⁻¹ C + αI)⁻¹ v, where C = Z Jᵀ and W = Z Zᵀ for a few pooled rows Z of J."""
    problem, backend, total = system.problem, system.problem.backend, system.problem.processes.sum
    pooled = problem.pooled(landmarks(problem.n_rows))
    rows, corner, alpha = (
        backend.asarray(array, "float64") for array in (pooled.gram_with(problem), pooled.dual_gram(), system.alpha)
    )
    # Rounding can leave W just short of positive definite.
    jitter = 1e-5 * backend.xp.linalg.trace(corner)[:, None, None] + TINY
    solve = backend.cholesky(total(rows @ rows.mT) + alpha * corner, alpha * jitter)

    def precondition(vector: Array) -> Array:
        wide = backend.asarray(vector, "float64")
        return backend.xp.astype(wide - solve(total(rows @ wide.mT)).mT @ rows, vector.dtype)

    return precondition
