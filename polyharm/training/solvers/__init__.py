"""Ways to solve (J Jᵀ + αI) x = b. They see a `LinearProblem`, and nothing of losses or cascades."""

from .conjugate_gradients import expected_iterations, stiffness
from .driver import Solver
from .plan import MOST_ITERATIONS, SOLVERS, Plan, make_plan
from .system import Solution, SolverStatistics

__all__ = [
    "MOST_ITERATIONS",
    "SOLVERS",
    "Plan",
    "Solution",
    "Solver",
    "SolverStatistics",
    "expected_iterations",
    "make_plan",
    "stiffness",
]
