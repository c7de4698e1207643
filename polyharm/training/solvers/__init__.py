"""Ways to solve (J Jᵀ + αI) x = b. They see a `LinearProblem`, and nothing of losses or cascades."""

from .conjugate_gradients import expected_iterations, stiffness
from .driver import Solution, SolverStatistics, solve
from .plan import SOLVERS, Plan, make_plan

__all__ = ["SOLVERS", "Plan", "Solution", "SolverStatistics", "expected_iterations", "make_plan", "solve", "stiffness"]
