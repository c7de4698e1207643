"""Solving again for the remaining residual, which recovers digits that rounding lost."""

import math
from collections.abc import Callable

from ...backends import Array
from ...model.kernel import TINY
from .system import Solution, Solve, SolverStatistics, System

MOST_ROUNDS = 4

#: (right side, squared residual to reach) -> (approximate solution, iterations spent).
Inverse = Callable[[Array, Array], tuple[Array, int]]


def is_worth_another_round(error: float, previous_error: float, tol: float) -> bool:
    """False once the error is within `tol`, has stalled, or is NaN."""
    return tol < error < 0.5 * previous_error


def refined(name: str, system: System, inverse: Inverse) -> Solve:
    """The solver that applies an approximate `inverse` of the system until the true residual is small."""
    problem, xp = system.problem, system.problem.backend.xp

    def solve(right: Array, tol: float) -> Solution:
        squared_length = problem.dot(right, right) + TINY
        goal = (0.9 * tol) ** 2 * squared_length
        dual, residual = None, right
        error, iterations = math.inf, 0
        for _ in range(MOST_ROUNDS):
            correction, spent = inverse(residual, goal)
            iterations += spent
            dual = correction if dual is None else dual + correction
            residual = right - system.times(dual)
            previous_error = error
            error = math.sqrt(float(xp.max(problem.dot(residual, residual) / squared_length)))
            if not is_worth_another_round(error, previous_error, tol):
                break
        return Solution(dual, system.changes(dual), SolverStatistics(name, iterations, error, error <= tol))

    return solve
