"""The paper's way (30): factorise the N × N system."""

from ...backends import Array
from .refinement import refined
from .system import Solve, System


def cholesky(system: System, budget: int) -> Solve:
    """Solve by Cholesky's factorisation."""
    by_factor = system.problem.backend.cholesky(system.matrices.dual(), system.alpha)

    def inverse(right: Array, goal: Array) -> tuple[Array, int]:
        return by_factor(right.mT).mT, 0

    return refined("cholesky", system, inverse)
