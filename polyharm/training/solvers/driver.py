"""Runs a plan, and accepts an answer only on its true residual."""

import math
from typing import NamedTuple

from ...backends import Array, spans
from ...model.kernel import TINY
from ..step.problem import LinearProblem
from .plan import SOLVERS, Plan
from .system import System

# Rounds of solving for the remaining residual, which recover digits that rounding lost.
_MOST_ROUNDS = 4


class SolverStatistics(NamedTuple):
    """How a solve went, for its worst copy.

    Attributes:
        name: The solver that gave the answer.
        iterations: Conjugate-gradient iterations, including any before it gave way.
        residual: ‖b − (J Jᵀ + αI) x‖ / ‖b‖.
        converged: Whether that is within the tolerance.
        promoted: Whether a float32 system had to be solved in float64.
    """

    name: str
    iterations: int
    residual: float
    converged: bool
    promoted: bool = False


class Solution(NamedTuple):
    """x = β / 2 as (c, 1, r), ΔY = Jᵀx, and the statistics."""

    dual: Array
    changes: list[Array]
    statistics: SolverStatistics


def solve(problem: LinearProblem, right: Array, alpha: Array, tol: float, plan: Plan) -> Solution:
    """Solve (J Jᵀ + αI) x = right for each copy, to a relative residual of `tol`."""
    backend, xp = problem.backend, problem.backend.xp
    groups = spans(problem.copies, plan.group)

    def solve_group(copies: slice) -> Solution:
        part, part_right, part_alpha = problem.select(copies), right[copies, ...], alpha[copies, ...]
        solution = _attempt(System(part, part_alpha), part_right, tol, plan)
        if solution.statistics.converged or right.dtype == xp.float64 or not plan.float64_fits:
            return solution
        system = System(part.in_float64(), backend.asarray(part_alpha, "float64"))
        dual, changes, statistics = _attempt(system, backend.asarray(part_right, "float64"), tol, plan)
        dual, *changes = (backend.asarray(array, "float32") for array in (dual, *changes))
        return Solution(dual, changes, statistics._replace(promoted=True))

    if len(groups) == 1:
        return solve_group(groups[0])
    if plan.attempts[0][0] in ("cholesky", "cg"):
        problem.share_first_gram()
    parts: list[Solution] = []
    for start in range(0, len(groups), plan.lanes):
        parts += backend.map(solve_group, groups[start : start + plan.lanes], cost=plan.cost)
    duals, changes, statistics = zip(*parts, strict=True)
    worst = max(statistics, key=lambda s: (not s.converged, s.promoted, s.name != plan.attempts[0][0], s.iterations))
    return Solution(
        xp.concat(duals, axis=0),
        [xp.concat(pieces, axis=0) for pieces in zip(*changes, strict=True)],
        worst._replace(residual=max(s.residual for s in statistics)) if worst.converged else worst,
    )


def _attempt(system: System, right: Array, tol: float, plan: Plan) -> Solution:
    problem, xp = system.problem, system.problem.backend.xp
    squared_length = problem.dot(right, right) + TINY
    goal = (0.9 * tol) ** 2 * squared_length
    iterations = 0
    for name, budget in plan.attempts:
        inverse = SOLVERS[name](system, budget)
        dual, residual, error = None, right, math.inf
        for _ in range(_MOST_ROUNDS):
            correction, spent = inverse(residual, goal)
            iterations += spent
            dual = correction if dual is None else dual + correction
            residual = right - system.times(dual)
            previous, error = error, math.sqrt(float(xp.max(problem.dot(residual, residual) / squared_length)))
            if not tol < error < 0.5 * previous:  # done, stalled or NaN
                break
        if error <= tol:
            break
    return Solution(dual, system.changes(dual), SolverStatistics(name, iterations, error, error <= tol))
