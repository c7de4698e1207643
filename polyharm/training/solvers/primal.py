"""The system in the values' space, which is the smaller when there are fewer values than rows."""

from ...backends import Array
from .system import Inverse, System


def primal(system: System, budget: int) -> Inverse:
    """Solve by Woodbury's identity: (J Jᵀ + αI)⁻¹ = (I − J (JᵀJ + αI)⁻¹ Jᵀ) / α."""
    problem = system.problem
    solve = problem.backend.cholesky(problem.primal_gram(), system.alpha, overwrite=True)

    def inverse(right: Array, goal: Array) -> tuple[Array, int]:
        changes = problem.unflatten(solve(problem.flatten(problem.apply_transposed(right))))
        return (right - problem.apply(changes)) / system.alpha, 0

    return inverse
