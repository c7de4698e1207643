"""The damped system of a linear problem."""

from collections.abc import Callable

from ...backends import Array
from ..step.problem import LinearProblem

#: (right side, squared residual to reach) -> (approximate solution, iterations spent).
Inverse = Callable[[Array, Array], tuple[Array, int]]


class System:
    """J Jᵀ + αI, for vectors (c, 1, r). J Jᵀ is formed only if a solver asks for it."""

    def __init__(self, problem: LinearProblem, alpha: Array) -> None:
        self.problem, self.alpha = problem, alpha
        self._gram: Array | None = None
        self._last: tuple[Array, list[Array]] | None = None

    def gram(self) -> Array:
        """J Jᵀ. From now on, products use it."""
        if self._gram is None:
            self._gram = self.problem.dual_gram()
        return self._gram

    def changes(self, vector: Array) -> list[Array]:
        """Jᵀ v. The last one is kept, since checking a solution's residual has computed its ΔY."""
        if self._last is None or self._last[0] is not vector:
            self._last = vector, self.problem.apply_transposed(vector)
        return self._last[1]

    def times(self, vector: Array) -> Array:
        """(J Jᵀ + αI) v."""
        product = self.problem.apply(self.changes(vector)) if self._gram is None else vector @ self._gram
        product += self.alpha * vector
        return product
