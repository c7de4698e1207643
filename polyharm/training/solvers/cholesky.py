"""The paper's way (30): factorise the r × r system."""

from ...backends import Array
from .system import Inverse, System


def cholesky(system: System, budget: int) -> Inverse:
    """Solve by Cholesky's factorisation."""
    solve = system.problem.backend.cholesky(system.gram(), system.alpha)

    def inverse(right: Array, goal: Array) -> tuple[Array, int]:
        return solve(right.mT).mT, 0

    return inverse
