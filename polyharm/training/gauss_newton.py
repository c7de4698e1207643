"""The paper's training step."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from .._checks import count, one_of, positive
from ..backends import Array
from ..errors import TrainingError
from ..model import Cascade
from ..model.kernel import TINY
from .batch import Batch, Pass
from .losses import Loss, as_loss
from .optimizer import Optimizer, Report, State
from .problem import LinearProblem
from .schedules import RelativeAlpha, ScheduledAlpha
from .sizes import Sizes
from .solvers import SOLVERS, Plan, make_plan, solve

DEFAULT_TOLERANCE = {"float32": 1e-4, "float64": 1e-10}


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
        memory_limit: Bytes that a step may use: by default 4 GiB, or 16 GiB on a GPU.
    """

    alpha: float | RelativeAlpha | ScheduledAlpha = RelativeAlpha()
    _: KW_ONLY
    loss: str | Loss = "squared"
    solver: str = "auto"
    tol: float | None = None
    shared: str = "random"
    memory_limit: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, RelativeAlpha | ScheduledAlpha):
            object.__setattr__(self, "alpha", positive("alpha", self.alpha))
        object.__setattr__(self, "loss", as_loss(self.loss))
        one_of("solver", self.solver, ("auto", *SOLVERS))
        one_of("shared", self.shared, ("random", "objective"))
        if self.tol is not None and positive("tol", self.tol) >= 1:
            raise ValueError(f"tol is {self.tol}: give a relative residual between 0 and 1.")
        if self.memory_limit is not None:
            object.__setattr__(self, "memory_limit", count("memory_limit", int(self.memory_limit)))

    def _plan(self, cascade: Cascade, n_rows: int, iterations: float, *, sharded: bool = False) -> Plan:
        limit = self.memory_limit or cascade.backend.memory_limit
        return make_plan(Sizes.of(cascade, n_rows), cascade.backend, self.solver, round(iterations), limit, sharded)

    def spare_memory(self, cascade: Cascade, n_rows: int) -> int:
        return self._plan(cascade, n_rows, State().iterations).spare_bytes

    def advance(self, cascade: Cascade, batch: Batch, state: State) -> tuple[Cascade, Report]:
        backend, xp = cascade.backend, cascade.backend.xp
        n_rows = batch.inputs.shape[0]
        if batch.total is not None:  # all processes must make one plan
            rows, processes = backend.to_host(batch.total(backend.asarray([n_rows, 1], "float64")))
            n_rows = round(rows / processes)
        plan = self._plan(cascade, n_rows, state.iterations, sharded=batch.total is not None)
        forward = Pass(cascade, batch)
        loss, terms = forward.score(as_loss(self.loss))

        # Scaling a row's equation by the root of its weighted curvature leaves plain least squares.
        scale = xp.sqrt(0.5 * terms.curvature)
        residual = -0.5 * terms.gradient / (scale + TINY)  # ΔL
        if batch.weights is not None:
            roots = xp.sqrt(batch.weights)
            scale, residual = scale * roots, residual * roots
        if cascade.outputs == "shared":
            direction = self._direction(cascade, residual, state)
            scale, residual = scale * direction, xp.sum(residual * direction, axis=1, keepdims=True)  # (34)

        problem = forward.linearise(scale)
        alpha = self._alpha(cascade, problem, scale, state)
        solution = solve(problem, cascade.by_copy(residual), alpha, self.tol or DEFAULT_TOLERANCE[cascade.dtype], plan)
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
            State(state.step + 1, state.seed, solution.statistics.expected_iterations(state.iterations)),
            cascade.by_row(solution.dual + solution.dual) * scale,
            alpha[:, 0, 0],
            solution.statistics,
        )
        return cascade.with_weights(weights), report

    def _direction(self, cascade: Cascade, residual: Array, state: State) -> Array:
        """For each row, the unit vector over outputs that its one equation is about."""
        xp = cascade.backend.xp
        if self.shared == "objective":
            return residual / (xp.sqrt(xp.sum(residual * residual, axis=1, keepdims=True)) + TINY)
        chosen = state.generator().integers(residual.shape[1], size=(residual.shape[0], 1))
        return cascade.backend.asarray(chosen == np.arange(residual.shape[1]), cascade.dtype)  # (33)

    def _alpha(self, cascade: Cascade, problem: LinearProblem, scale: Array, state: State) -> Array:
        """α for each copy, as (c, 1, 1)."""
        backend, xp, alpha, factor = cascade.backend, cascade.backend.xp, self.alpha, 1.0
        if isinstance(alpha, ScheduledAlpha):
            alpha, factor = alpha.alpha, 1 / alpha.schedule(state.step)
        if not isinstance(alpha, RelativeAlpha):
            return xp.full((cascade.copies, 1, 1), alpha * factor, dtype=scale.dtype, device=backend.device)
        # The mean is weighted as the rows are, so rows that a hinge has dropped don't lower it.
        trace = problem.total(xp.sum(problem.diagonal(), axis=-1, keepdims=True))
        weight = problem.total(xp.sum(cascade.by_copy(scale * scale), axis=(1, 2), keepdims=True))
        return (trace + TINY) / (weight + TINY) * (alpha.ratio * factor)
