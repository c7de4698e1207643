"""Ways to solve (J Jᵀ + αI) x = b. They see a `LinearProblem`, and nothing of losses or cascades."""

from .driver import Solution, SolverStatistics, solve
from .plan import SOLVERS, Plan, make_plan

__all__ = ["SOLVERS", "Plan", "Solution", "SolverStatistics", "make_plan", "solve"]
