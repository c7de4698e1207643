"""The paper's training step."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from .._checks import one_of, positive
from ..backends import Array
from ..errors import TrainingError
from ..model import Cascade
from ..model.kernel import TINY
from .losses import Loss
from .optimizer import Optimizer, Report, State
from .schedules import RelativeAlpha, ScheduledAlpha
from .solvers import SOLVERS, Plan, expected_iterations, make_plan, solve, stiffness
from .solvers.sizes import Sizes
from .step.batch import Batch
from .step.problem import LinearProblem

DEFAULT_TOLERANCE = {"float32": 1e-4, "float64": 1e-10}
_FEWEST_ITERATIONS = 4


@dataclass(frozen=True)
class GaussNewton(Optimizer):
    """One damped linear solve for each batch: (J Jᵀ + αI) β = 2 ΔL (28), then ΔY = ½ Jᵀβ (31).

    Args:
        alpha: The paper's α, or a `RelativeAlpha` or `ScheduledAlpha`. Larger means smaller steps.
        loss: "squared", "squared_hinge", "huber", "kl", "cross_entropy", or a `Loss`.
        solver: "cholesky", "cg", "matrix_free", "primal", or "auto" for the cheapest that fits.
        tol: The true relative residual to reach: by default 1e-4 in float32 and 1e-10 in float64.
        shared: How a shared cascade makes one equation of a row's several outputs: "random" takes one
            output (33), (34), and "objective" drives the norm of the row's residual to zero.
        sample: Below 1, the step uses only this share of the rows, drawn by their gradients and reweighted.
        memory_limit: Bytes that a step may use: by default 4 GiB, or 16 GiB on a GPU.
    """

    alpha: float | RelativeAlpha | ScheduledAlpha = RelativeAlpha()
    _: KW_ONLY
    loss: str | Loss = "squared"
    solver: str = "auto"
    tol: float | None = None
    shared: str = "random"
    sample: float = 1.0
    memory_limit: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, RelativeAlpha | ScheduledAlpha):
            object.__setattr__(self, "alpha", positive("alpha", self.alpha))
        self._check_common()
        one_of("solver", self.solver, ("auto", *SOLVERS))
        one_of("shared", self.shared, ("random", "objective"))
        if self.tol is not None and positive("tol", self.tol) >= 1:
            raise ValueError(f"tol is {self.tol}: give a relative residual between 0 and 1.")

    def _plan(self, cascade: Cascade, n_rows: int, iterations: int, *, sharded: bool = False) -> Plan:
        limit = self.memory_limit or cascade.backend.memory_limit
        return make_plan(Sizes.of(cascade, n_rows), cascade.backend, self.solver, iterations, limit, sharded)

    def spare_memory(self, cascade: Cascade, n_rows: int) -> int:
        return self._plan(cascade, n_rows, _FEWEST_ITERATIONS).spare_bytes

    def advance(self, cascade: Cascade, batch: Batch, state: State) -> tuple[Cascade, Report]:
        xp, processes = cascade.backend.xp, batch.processes
        forward, loss, terms = self._forward(cascade, batch, state)
        counts = processes.counts(forward.outputs.shape[0])
        # All processes must make one plan.
        n_rows, sharded = max(counts), processes.size > 1
        plan = self._plan(cascade, n_rows, _FEWEST_ITERATIONS, sharded=sharded)

        # Scaling a row's equation by the root of its weighted curvature leaves plain least squares.
        scale = xp.sqrt(0.5 * terms.curvature)
        residual = -0.5 * terms.gradient / (scale + TINY)  # ΔL
        if forward.weights is not None:
            roots = xp.sqrt(forward.weights)
            scale, residual = scale * roots, residual * roots
        if cascade.outputs == "shared":
            direction = self._direction(cascade, residual, state, sum(counts[: processes.rank]))
            scale, residual = scale * direction, xp.sum(residual * direction, axis=1, keepdims=True)  # (34)

        problem = forward.linearise(scale)
        alpha, ratio = self._alpha(cascade, problem, scale, state)
        tol = self.tol or DEFAULT_TOLERANCE[cascade.dtype]
        if plan.iterates:  # it won on the fewest iterations, so see how many this system needs
            trace_over_alpha = sum(counts) * (1 / ratio if ratio else stiffness(problem, alpha))
            plan = self._plan(cascade, n_rows, expected_iterations(trace_over_alpha, tol), sharded=sharded)
        solution = solve(problem, cascade.by_copy(residual), alpha, tol, plan)
        if not solution.statistics.converged:
            raise TrainingError(
                f"The step's system could not be solved: {solution.statistics}. Raise alpha or tol, "
                "and scale the inputs to a norm near 1.",
                cascade,
            )
        weights = solution.changes
        for i, package in enumerate(cascade.packages):
            weights[i] += package.weights
        report = Report(
            loss,
            state.next(),
            cascade.by_row(solution.dual + solution.dual) * scale,
            alpha[:, 0, 0],
            solution.statistics,
        )
        return cascade.with_weights(weights), report

    def _direction(self, cascade: Cascade, residual: Array, state: State, rows_before: int) -> Array:
        """For each row, the unit vector over outputs that its one equation is about."""
        xp = cascade.backend.xp
        if self.shared == "objective":
            return residual / (xp.sqrt(xp.sum(residual * residual, axis=1, keepdims=True)) + TINY)
        chosen = state.generator().integers(residual.shape[1], size=(rows_before + residual.shape[0], 1))[rows_before:]
        return cascade.backend.asarray(chosen == np.arange(residual.shape[1]), cascade.dtype)  # (33)

    def _alpha(
        self, cascade: Cascade, problem: LinearProblem, scale: Array, state: State
    ) -> tuple[Array, float | None]:
        """α for each copy, as (c, 1, 1), and if it is relative, its ratio to the mean diagonal."""
        backend, xp, alpha, factor = cascade.backend, cascade.backend.xp, self.alpha, 1 / state.pace
        if isinstance(alpha, ScheduledAlpha):
            factor /= alpha.schedule(state.step)
            alpha = alpha.alpha
        if not isinstance(alpha, RelativeAlpha):
            return xp.full((cascade.copies, 1, 1), alpha * factor, dtype=scale.dtype, device=backend.device), None
        # The mean is weighted as the rows are, so rows that a hinge has dropped don't lower it.
        trace = problem.processes.sum(xp.sum(problem.diagonal(), axis=-1, keepdims=True))
        weight = problem.processes.sum(xp.sum(cascade.by_copy(scale * scale), axis=(1, 2), keepdims=True))
        return (trace + TINY) / (weight + TINY) * (alpha.ratio * factor), alpha.ratio * factor
