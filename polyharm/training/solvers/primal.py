"""The system in the values' space, which is the smaller when there are fewer values than equations."""

import math

from ...backends import Array
from ...model.kernel import TINY
from .refinement import MOST_ROUNDS, is_worth_another_round
from .system import Solution, Solve, SolverStatistics, System


def primal(system: System, budget: int) -> Solve:
    """Solve (JᵀJ + αI) ΔY = Jᵀb, and then x = (b − J ΔY) / α. Taking ΔY from x would cancel when α is small."""
    problem, matrices, alpha = system.problem, system.matrices, system.alpha
    xp = problem.backend.xp
    by_factor = problem.backend.cholesky(matrices.primal(), alpha, overwrite=not matrices.reused)

    def solve(right: Array, tol: float) -> Solution:
        squared_length = problem.dot(right, right) + TINY
        correction = by_factor(problem.flatten(problem.apply_transposed(right)))
        flat = xp.zeros_like(correction)
        error = math.inf
        for _ in range(MOST_ROUNDS):
            flat = flat + correction
            changes = problem.unflatten(flat)
            unexplained = right - problem.apply(changes)
            residual = problem.flatten(problem.apply_transposed(unexplained)) - alpha * flat
            correction = by_factor(residual)
            # This is ‖J δ‖² + α‖δ‖² for the error δ of ΔY, which is what the other solvers' residual bounds.
            squared_error = xp.abs(residual.mT @ correction)
            previous_error = error
            error = math.sqrt(float(xp.max(squared_error / squared_length)))
            if not is_worth_another_round(error, previous_error, tol):
                break
        return Solution(unexplained / alpha, changes, SolverStatistics("primal", 0, error, error <= tol))

    return solve
