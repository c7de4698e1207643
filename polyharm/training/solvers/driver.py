"""Runs a plan: groups of copies, one solver after another, and float64 where float32 falls short."""

from collections.abc import Sequence

import numpy as np

from ...backends import Array, spans
from ..step.problem import LinearProblem
from .plan import SOLVERS, Plan
from .system import Matrices, Solution, Solve, SolverStatistics, System


class Solver:
    """Solves (J Jᵀ + αI) x = b for each copy of one problem, to a relative residual of `tol`.

    Args:
        reused: Whether it will be asked again. The Gram matrices are then kept, if the plan has room for them.
    """

    def __init__(self, problem: LinearProblem, plan: Plan, tol: float, *, reused: bool = False) -> None:
        self._problem, self._plan, self._tol = problem, plan, tol
        self._groups = spans(problem.copies, plan.group)
        self._keeps_matrices = reused and plan.holds_all_copies
        #: By the first copy of a group, and whether they are promoted to float64.
        self._kept: dict[tuple[int, bool], Matrices] = {}
        #: The last α, and the direct solver that has been factorised for it.
        self._factorised: tuple[Array, Solve] | None = None
        if len(self._groups) > 1 and plan.attempts[0].solver in ("cholesky", "cg"):
            problem.share_first_gram()

    def solve(self, right: Array, alpha: Array, needed: np.ndarray | None = None) -> Solution:
        """The solution for b (c, 1, N) and α (c, 1, 1). Copies that are not `needed` (c,) may be left at zero."""
        if len(self._groups) == 1:
            return self._solve_group(self._groups[0], right, alpha)

        def solve_if_needed(copies: slice) -> Solution:
            if needed is None or needed[copies].any():
                return self._solve_group(copies, right[copies, ...], alpha[copies, ...])
            return self._zeros(right[copies, ...])

        plan = self._plan
        parts: list[Solution] = []
        for start in range(0, len(self._groups), plan.concurrent_groups):
            together = self._groups[start : start + plan.concurrent_groups]
            parts += self._problem.backend.map(solve_if_needed, together, cost=plan.call_cost)
        return self._joined(parts)

    def _solve_group(self, copies: slice, right: Array, alpha: Array) -> Solution:
        backend = self._problem.backend
        solution = self._attempt(System(self._matrices(copies, promoted=False), alpha), right)
        if solution.statistics.converged or right.dtype == backend.xp.float64 or not self._plan.float64_fits:
            return solution
        system = System(self._matrices(copies, promoted=True), backend.asarray(alpha, "float64"))
        solution = self._attempt(system, backend.asarray(right, "float64"))
        return Solution(
            backend.asarray(solution.dual, "float32"),
            [backend.asarray(change, "float32") for change in solution.changes],
            solution.statistics._replace(promoted=True),
        )

    def _matrices(self, copies: slice, *, promoted: bool) -> Matrices:
        key = copies.start, promoted
        if key in self._kept:
            return self._kept[key]
        problem = self._problem.select(copies)
        # The plan leaves room for one group in float64, not for all.
        reused = self._keeps_matrices and (not promoted or len(self._groups) == 1)
        matrices = Matrices(problem.in_float64() if promoted else problem, reused=reused)
        if reused:
            self._kept[key] = matrices
        return matrices

    def _attempt(self, system: System, right: Array) -> Solution:
        """The answer of the plan's first solver that converges, or else of its last."""
        factorised = self._factorised
        if factorised is not None and factorised[0] is system.alpha:
            return factorised[1](right, self._tol)
        attempts = self._plan.attempts
        if attempts[0].solver == "matrix_free" and system.matrices.are_kept:
            attempts = attempts[1:]  # it has given way before, and the direct solver's matrix is paid for
        iterations = 0
        for name, budget in attempts:
            solve = SOLVERS[name](system, budget)
            solution = solve(right, self._tol)
            is_direct = budget == 0
            self._factorised = (system.alpha, solve) if is_direct and system.matrices.reused else None
            iterations += solution.statistics.iterations
            if solution.statistics.converged:
                break
        return Solution(solution.dual, solution.changes, solution.statistics._replace(iterations=iterations))

    def _zeros(self, right: Array) -> Solution:
        backend = self._problem.backend
        changes = [
            backend.xp.zeros((right.shape[0], *shape), dtype=right.dtype, device=backend.device)
            for shape in self._problem.shapes
        ]
        statistics = SolverStatistics(self._plan.attempts[0].solver, 0, 0.0, True)
        return Solution(backend.xp.zeros_like(right), changes, statistics)

    def _joined(self, parts: Sequence[Solution]) -> Solution:
        """The groups' solutions as one, with the statistics of the group that had most trouble."""
        join, planned = self._problem.backend.xp.concat, self._plan.attempts[0].solver

        def trouble(statistics: SolverStatistics) -> tuple[bool, bool, bool, int]:
            return not statistics.converged, statistics.promoted, statistics.name != planned, statistics.iterations

        worst = max((part.statistics for part in parts), key=trouble)
        if worst.converged:
            worst = worst._replace(residual=max(part.statistics.residual for part in parts))
        by_package = zip(*(part.changes for part in parts), strict=True)
        return Solution(join([part.dual for part in parts]), [join(changes) for changes in by_package], worst)
