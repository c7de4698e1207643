"""The damped system of a linear problem, and what solving it gives."""

from collections.abc import Callable
from typing import NamedTuple

from ...backends import Array
from ..step.problem import LinearProblem


class SolverStatistics(NamedTuple):
    """How a solve went, for its worst copy.

    Attributes:
        name: The solver that gave the answer.
        iterations: Conjugate-gradient iterations, including any before it gave way.
        residual: ‖b − (J Jᵀ + αI) x‖ / ‖b‖. For "primal", the like bound on the error of J ΔY, over ‖b‖.
        converged: Whether that is within the tolerance.
        promoted: Whether a float32 system had to be solved in float64.
    """

    name: str
    iterations: int
    residual: float
    converged: bool
    promoted: bool = False


class Solution(NamedTuple):
    """x = β / 2 as a vector over equations, ΔY = Jᵀx as one over values, and the statistics."""

    dual: Array
    changes: list[Array]
    statistics: SolverStatistics


#: A solver that is set up for one system: (right side b, relative residual to reach) -> solution.
Solve = Callable[[Array, float], Solution]


class Matrices:
    """A problem's Gram matrices. Each is formed only if a solver asks for it.

    Args:
        reused: Whether they must outlast a factorisation, to serve another α.
    """

    def __init__(self, problem: LinearProblem, *, reused: bool) -> None:
        self.problem = problem
        self.reused = reused
        self.formed_dual: Array | None = None
        self._primal: Array | None = None

    @property
    def are_kept(self) -> bool:
        """Whether one has been formed for an earlier α."""
        return self.formed_dual is not None or self._primal is not None

    def dual(self) -> Array:
        """J Jᵀ."""
        if self.formed_dual is None:
            self.formed_dual = self.problem.dual_gram()
        return self.formed_dual

    def primal(self) -> Array:
        """JᵀJ. Unless it is `reused`, the caller may overwrite it."""
        if not self.reused:
            return self.problem.primal_gram()
        if self._primal is None:
            self._primal = self.problem.primal_gram()
        return self._primal


class System:
    """J Jᵀ + αI, for α (c, 1, 1) and vectors over equations."""

    def __init__(self, matrices: Matrices, alpha: Array) -> None:
        self.matrices = matrices
        self.problem = matrices.problem
        self.alpha = alpha
        self._last_vector: Array | None = None
        self._last_changes: list[Array] = []

    def changes(self, vector: Array) -> list[Array]:
        """Jᵀ v. The last one is kept, since checking a solution's residual has computed its ΔY."""
        if vector is not self._last_vector:
            self._last_vector, self._last_changes = vector, self.problem.apply_transposed(vector)
        return self._last_changes

    def times(self, vector: Array) -> Array:
        """(J Jᵀ + αI) v, by the matrix if that has been formed."""
        gram = self.matrices.formed_dual
        product = self.problem.apply(self.changes(vector)) if gram is None else vector @ gram
        product += self.alpha * vector
        return product
