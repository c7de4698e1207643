"""A batch's loss as plain least squares in the changes to the values."""

from collections.abc import Callable
from typing import NamedTuple

from ...backends import Array
from ...model import Cascade
from ...model.kernel import TINY
from .evaluation import Evaluation
from .problem import LinearProblem


class Equations(NamedTuple):
    """J ΔY ≈ ΔL, for an evaluation's R rows.

    Attributes:
        cascade: Where the loss was linearised.
        problem: J.
        right: ΔL, a vector over equations.
        scale: (R, s). An equation is about the sum of its outputs, each times this.
    """

    cascade: Cascade
    problem: LinearProblem
    right: Array
    scale: Array

    @classmethod
    def of(cls, evaluation: Evaluation, direction: Callable[[Array], Array] | None = None) -> "Equations":
        """An equation for each output of each row, or with a `direction`, one for each row.

        Args:
            direction: From residuals (R, s) to each row's unit vector over outputs, for a shared cascade.
        """
        cascade, terms = evaluation.cascade, evaluation.terms
        xp = cascade.backend.xp
        # Scaling an equation by the root of its weighted curvature leaves plain least squares.
        scale = xp.sqrt(0.5 * terms.curvature)
        residual = -0.5 * terms.gradient / (scale + TINY)  # ΔL
        if evaluation.weights is not None:
            roots = xp.sqrt(evaluation.weights)
            scale, residual = scale * roots, residual * roots

        if cascade.outputs == "independent":
            return cls(cascade, evaluation.linearise(scale), cascade.by_copy(residual), scale)
        if direction is not None:
            unit = direction(residual)
            scale, residual = scale * unit, xp.sum(residual * unit, axis=1)  # (34)
        problem = evaluation.linearise(scale, each_output=direction is None)
        return cls(cascade, problem, xp.reshape(residual, (1, 1, -1)), scale)

    def mean_diagonal(self) -> Array:
        """The mean diagonal of J Jᵀ, (c, 1, 1). It is weighted as the rows are, so dropped rows don't lower it."""
        xp, total = self.problem.backend.xp, self.problem.processes.sum
        trace = total(xp.sum(self.problem.diagonal(), axis=-1, keepdims=True))
        weight = total(xp.sum(self.cascade.by_copy(self.scale * self.scale), axis=(1, 2), keepdims=True))
        return (trace + TINY) / (weight + TINY)

    def change_by(self, change: Array) -> Array:
        """A change (R, s) in the outputs, as a vector over equations."""
        xp, scaled = self.problem.backend.xp, self.scale * change
        if self.cascade.outputs == "independent":
            return self.cascade.by_copy(scaled)
        if self.right.shape[-1] == scaled.shape[0]:  # one equation a row
            scaled = xp.sum(scaled, axis=1)
        return xp.reshape(scaled, (1, 1, -1))

    def multipliers(self, dual: Array) -> Array:
        """β (R, s) of (25), for a solution x = β / 2 of the scaled equations."""
        if self.cascade.outputs == "independent":
            by_row = self.cascade.by_row(dual)
        else:
            by_row = self.problem.backend.xp.reshape(dual, (self.scale.shape[0], -1))
        return 2 * by_row * self.scale
