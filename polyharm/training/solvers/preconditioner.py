"""A Nyström preconditioner: a few rows of J Jᵀ span its largest eigenvectors."""

from collections.abc import Callable

from ...backends import Array
from ...model.kernel import TINY
from .system import System


def landmarks(n_rows: int) -> int:
    """How many rows of J Jᵀ to use."""
    return min(n_rows, 64 if n_rows < 8000 else 128)


def nystrom(system: System) -> Callable[[Array], Array]:
    """v -> α (Cᵀ W⁻¹ C + αI)⁻¹ v, where C is the leading rows of J Jᵀ and W their square corner."""
    problem, backend = system.problem, system.problem.backend
    rows, alpha = (
        backend.asarray(array, "float64")
        for array in (problem.head(landmarks(problem.n_rows)).gram_with(problem), system.alpha)
    )
    corner = rows[..., : rows.shape[-2]]
    # Rounding can leave W just short of positive definite.
    jitter = 1e-5 * backend.xp.linalg.trace(corner)[:, None, None] + TINY
    solve = backend.cholesky(rows @ rows.mT + alpha * corner, alpha * jitter)

    def precondition(vector: Array) -> Array:
        wide = backend.asarray(vector, "float64")
        return backend.xp.astype(wide - solve(rows @ wide.mT).mT @ rows, vector.dtype)

    return precondition
