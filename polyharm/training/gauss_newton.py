"""The paper's training step."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import numpy as np

from .._checks import one_of, positive
from ..backends import Array
from ..errors import TrainingError
from ..model import Cascade
from ..model.kernel import TINY
from .levenberg_marquardt import AlphaSearch, Position
from .losses import Loss, as_loss
from .optimizer import Optimizer, Report, State
from .randomness import Use
from .schedules import AdaptiveAlpha, RelativeAlpha, Schedule, ScheduledAlpha
from .solvers import MOST_ITERATIONS, SOLVERS, Plan, Solution, Solver, expected_iterations, make_plan, stiffness
from .solvers.sizes import Sizes
from .step.batch import Batch
from .step.equations import Equations
from .step.evaluation import Evaluation

_DEFAULT_TOLERANCE = {"float32": 1e-4, "float64": 1e-10}
# The loss judges an adaptive step, and at its small α a tighter residual would be out of reach.
_ADAPTIVE_TOLERANCE = {"float32": 1e-4, "float64": 1e-6}
_FEWEST_ITERATIONS = 4
# Tries in a typical adaptive step. They share a Gram matrix, but not iterations.
_TYPICAL_TRIES = 2


class _Shares(NamedTuple):
    """How a batch is shared among the processes, which must all make one plan.

    Attributes:
        sizes: Those of the largest share.
        equations: A copy's, over all processes.
        rows_before: The rows, slope rows included, that lower ranks have.
        sharded: Whether there are several processes.
    """

    sizes: Sizes
    equations: int
    rows_before: int
    sharded: bool


@dataclass(frozen=True)
class GaussNewton(Optimizer):
    """One damped linear solve for each batch: (J Jᵀ + αI) β = 2 ΔL (28), then ΔY = ½ Jᵀβ (31).

    Args:
        alpha: The paper's α, or a `RelativeAlpha`, `ScheduledAlpha` or `AdaptiveAlpha`. Larger means smaller steps.
        loss: "squared", "squared_hinge", "huber", "poisson", "kl", "cross_entropy", or a `Loss`.
        solver: "cholesky", "cg", "matrix_free", "primal", or "auto" for the cheapest that fits.
        tol: The true relative residual to reach: by default 1e-4 in float32, and in float64 1e-10,
            or 1e-6 with `AdaptiveAlpha`.
        shared: The equations of a shared cascade's row. "all" makes one of every output, "random" takes one
            output (33), (34), and "objective" drives the norm of the row's residual to zero.
        sample: Below 1, the step uses only this share of the rows, drawn by their gradients and reweighted.
        memory_limit: Bytes that a step may use: by default 4 GiB, or 16 GiB on a GPU.
    """

    alpha: float | RelativeAlpha | ScheduledAlpha | AdaptiveAlpha = RelativeAlpha()
    _: KW_ONLY
    loss: str | Loss = "squared"
    solver: str = "auto"
    tol: float | None = None
    shared: str = "random"
    sample: float = 1.0
    memory_limit: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, RelativeAlpha | ScheduledAlpha | AdaptiveAlpha):
            object.__setattr__(self, "alpha", positive("alpha", self.alpha))
        self._check_common()
        one_of("solver", self.solver, ("auto", *SOLVERS))
        one_of("shared", self.shared, ("random", "objective", "all"))
        if self.tol is not None:
            object.__setattr__(self, "tol", positive("tol", self.tol))
            if self.tol >= 1:
                raise ValueError(f"tol is {self.tol}: give a relative residual between 0 and 1.")
        if self.checks_its_steps and self.sample < 1:
            raise ValueError(f"sample is {self.sample}, but AdaptiveAlpha needs every row of its batch: give 1.")

    @property
    def checks_its_steps(self) -> bool:
        return isinstance(self.alpha, AdaptiveAlpha)

    @property
    def schedule(self) -> Schedule | None:
        return self.alpha.schedule if isinstance(self.alpha, ScheduledAlpha) else None

    def tolerance(self, dtype: str) -> float:
        """`tol`, or its default for a dtype."""
        defaults = _ADAPTIVE_TOLERANCE if self.checks_its_steps else _DEFAULT_TOLERANCE
        return self.tol or defaults[dtype]

    def spare_memory(self, cascade: Cascade, n_rows: int, slope_rows: int = 0) -> int:
        iterations = MOST_ITERATIONS if self.checks_its_steps else _FEWEST_ITERATIONS
        return self._plan(cascade, self._sizes(cascade, n_rows, slope_rows), iterations, sharded=False).spare_bytes

    def advance(self, cascade: Cascade, batch: Batch, state: State) -> tuple[Cascade, Report]:
        if isinstance(self.alpha, AdaptiveAlpha):
            return self._advance_adaptively(cascade, batch, state, self.alpha)
        evaluation = self._evaluate(cascade, batch, state)
        shares = self._shares(evaluation)
        plan = self._plan(cascade, shares.sizes, _FEWEST_ITERATIONS, shares.sharded)
        equations = self._equations(evaluation, state, shares)
        alpha, ratio = self._alpha(equations, batch, state)
        tol = self.tolerance(cascade.dtype)
        if plan.iterates:  # it won on the fewest iterations, so see how many this system needs
            diagonal_over_alpha = 1 / ratio if ratio else stiffness(equations.problem, alpha)
            iterations = expected_iterations(shares.equations * diagonal_over_alpha, tol)
            plan = self._plan(cascade, shares.sizes, iterations, shares.sharded)

        solution = Solver(equations.problem, plan, tol).solve(equations.right, alpha)
        if not solution.statistics.converged:
            raise TrainingError(
                f"The step's system could not be solved: {solution.statistics}. Raise alpha or tol, "
                "and scale the inputs to a norm near 1.",
                cascade,
            )
        report = _report(evaluation, state.next(), equations, solution, alpha)
        weights = solution.changes  # summed in place, since they are as large as the model
        for position, package in enumerate(cascade.packages):
            weights[position] += package.weights
        return cascade.with_weights(weights), report

    def _advance_adaptively(
        self, cascade: Cascade, batch: Batch, state: State, rule: AdaptiveAlpha
    ) -> tuple[Cascade, Report]:
        if cascade.outputs == "shared" and self.shared == "random":
            raise ValueError(
                "AdaptiveAlpha needs steps that lower the loss of all outputs, and shared='random' takes one "
                "for each row: give shared='all' or 'objective'."
            )
        ratios = np.array(state.ratios or [rule.ratio] * cascade.copies)
        if len(ratios) != cascade.copies:
            raise ValueError("This state is from a cascade with another number of copies: start with state=None.")
        start = Position.of(cascade, batch, as_loss(self.loss))
        shares = self._shares(start.evaluation)
        tol = self.tolerance(cascade.dtype)
        iterations = expected_iterations(shares.equations * state.pace / ratios.min(), tol)
        plan = self._plan(
            cascade, shares.sizes, _TYPICAL_TRIES * iterations, shares.sharded, state.preconditioned_share
        )
        equations = self._equations(start.evaluation, state, shares)

        solver = Solver(equations.problem, plan, tol, reused=True)
        outcome = AlphaSearch(
            start, equations, solver, equations.mean_diagonal() / state.pace, accelerated=rule.accelerated
        ).run(ratios)
        end = outcome.end.evaluation
        if end.cascade is not cascade:
            outcome.end.leave_for_next_step()
        state = replace(state.next(), ratios=tuple(outcome.ratios.tolist()))
        if plan.attempts[0].solver == "matrix_free":  # how well its preconditioner works depends on the data
            state = replace(state, preconditioned_share=_iterations_needed(plan, outcome.solution) / iterations)
        report = _report(start.evaluation, state, equations, outcome.solution, outcome.alpha)
        report.new_loss = end.mean_loss
        return end.cascade, report

    def _sizes(self, cascade: Cascade, n_rows: int, slope_rows: int) -> Sizes:
        equations_per_row = cascade.widths[-1] // cascade.copies if self.shared == "all" else 1
        return Sizes.of(cascade, n_rows, slope_rows, equations_per_row)

    def _shares(self, evaluation: Evaluation) -> _Shares:
        batch, processes = evaluation.batch, evaluation.batch.processes
        all_rows = processes.counts(evaluation.terms.value.shape[0])
        slope_rows = processes.counts(batch.n_slope_rows)
        most_rows = max(total - slopes for total, slopes in zip(all_rows, slope_rows, strict=True))
        sizes = self._sizes(evaluation.cascade, most_rows, max(slope_rows))
        equations = sum(all_rows) * sizes.equations_per_row
        return _Shares(sizes, equations, sum(all_rows[: processes.rank]), processes.size > 1)

    def _plan(
        self, cascade: Cascade, sizes: Sizes, iterations: int, sharded: bool, measured_share: float | None = None
    ) -> Plan:
        limit = self.memory_limit or cascade.backend.memory_limit
        return make_plan(sizes, cascade.backend, self.solver, iterations, limit, sharded, measured_share)

    def _equations(self, evaluation: Evaluation, state: State, shares: _Shares) -> Equations:
        cascade, xp = evaluation.cascade, evaluation.cascade.backend.xp

        def along_residual(residual: Array) -> Array:
            return residual / (xp.sqrt(xp.sum(residual * residual, axis=1, keepdims=True)) + TINY)

        def random_output(residual: Array) -> Array:
            n_rows, n_outputs = residual.shape
            # The lower ranks' rows are drawn for too, so that processes take the step of the joined batch.
            chosen = state.generator(Use.OUTPUT_CHOICE).integers(n_outputs, size=(shares.rows_before + n_rows, 1))
            return cascade.backend.asarray(chosen[shares.rows_before :] == np.arange(n_outputs), cascade.dtype)  # (33)

        directions = {"all": None, "objective": along_residual, "random": random_output}
        return Equations.of(evaluation, directions[self.shared])

    def _alpha(self, equations: Equations, batch: Batch, state: State) -> tuple[Array, float | None]:
        """α for each copy, as (c, 1, 1), and if it is relative, its ratio to the mean diagonal."""
        alpha, factor = self.alpha, 1 / state.pace
        if isinstance(alpha, ScheduledAlpha):
            factor /= alpha.schedule(state.step)
            alpha = alpha.alpha
        if isinstance(alpha, RelativeAlpha | AdaptiveAlpha):
            ratio = alpha.ratio * factor
            return equations.mean_diagonal() * ratio, ratio
        cascade, backend = equations.cascade, equations.cascade.backend
        # Dividing α by what the weights were divided by leaves the step as it is. The cap keeps its square finite.
        value = min(alpha * factor / batch.weight_unit, float(np.finfo(cascade.dtype).max) ** 0.5)
        return backend.xp.full((cascade.copies, 1, 1), value, dtype=equations.right.dtype, device=backend.device), None


def _iterations_needed(plan: Plan, solution: Solution) -> int:
    """Those that the plan's first solver took, or if it gave way, twice its budget."""
    first = plan.attempts[0]
    if solution.statistics.name != first.solver:
        return 2 * first.budget
    return max(solution.statistics.iterations, 1)


def _report(evaluation: Evaluation, state: State, equations: Equations, solution: Solution, alpha: Array) -> Report:
    alpha = alpha[:, 0, 0]
    if evaluation.batch.weight_unit != 1:
        alpha = evaluation.cascade.backend.asarray(alpha, "float64") * evaluation.batch.weight_unit
    return Report(evaluation.mean_loss, state, equations.multipliers(solution.dual), alpha, solution.statistics)
