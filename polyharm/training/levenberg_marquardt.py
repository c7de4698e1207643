"""One step with `AdaptiveAlpha`: each copy tries larger and larger α until its loss falls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backends import Array
from ..model import Cascade
from .losses import Loss
from .solvers import Solution, Solver
from .step.batch import Batch
from .step.equations import Equations
from .step.evaluation import Evaluation

EASING = 2.5
STIFFENING = 4.0
# Below the least ratio α is lost in rounding, and above the most, the step is.
LEAST_RATIO, MOST_RATIO = 1e-16, 1e10
# A loss that moves by no more than this many roundings has not moved.
_ROUNDINGS = 4
# The curvature along a step is measured this share of the way. A bend beyond a share of its length can't be trusted.
_PROBE, _MOST_BEND = 0.1, 0.3


class Position(NamedTuple):
    """Where a step starts or ends.

    Attributes:
        evaluation: The cascade's, on the batch.
        settled: (c,), the copies that no α improves on this batch.
    """

    evaluation: Evaluation
    settled: np.ndarray

    @classmethod
    def of(cls, cascade: Cascade, batch: Batch, loss: Loss) -> "Position":
        """The position that the last step left on this batch, if it ended at this cascade, or else a new one."""
        if batch.leftovers:
            position: Position = batch.leftovers.pop()
            if position.evaluation.cascade is cascade and position.evaluation.loss is loss:
                return position
        evaluation = Evaluation(cascade, batch, loss)
        evaluation.require_finite()
        return cls(evaluation, np.zeros(cascade.copies, dtype=bool))

    def leave_for_next_step(self) -> None:
        """Let the next step on the batch start from here, without a forward pass."""
        if self.evaluation.batch.leftovers is not None:
            self.evaluation.batch.leftovers[:] = [self]


class Outcome(NamedTuple):
    """What a search found.

    Attributes:
        end: The cascade with every accepted change, evaluated.
        ratios: (c,), for the next step.
        alpha: (c, 1, 1), the last that each copy tried.
        solution: The accepted solutions, with zeros for the copies that stayed, and the last try's statistics.
    """

    end: Position
    ratios: np.ndarray
    alpha: Array
    solution: Solution


class AlphaSearch:
    """The tries of one step. They share the linearisation at `start`, and the solver's Gram matrices.

    What a try changes is in `propose`, and what it is judged by is in `merits`.

    Args:
        unit_alpha: (c, 1, 1), the α that a ratio of 1 stands for.
        accelerated: As in `AdaptiveAlpha`.
    """

    def __init__(
        self, start: Position, equations: Equations, solver: Solver, unit_alpha: Array, *, accelerated: bool
    ) -> None:
        self.start, self.equations, self.solver = start, equations, solver
        self.cascade = start.evaluation.cascade
        self._unit_alpha, self._accelerated = unit_alpha, accelerated

    def propose(self, alpha: Array, pending: np.ndarray) -> Solution:
        """The changes to try for the `pending` copies (c,). A system that can't be solved gives NaN or a poor try."""
        right = self.equations.right
        if not pending.all():  # with nothing to solve for, the others cost no iterations
            right = right * self._as_factors(pending)
        velocity = self.solver.solve(right, alpha, pending)
        return self._bent(velocity, alpha, pending) if self._accelerated else velocity

    def _bent(self, velocity: Solution, alpha: Array, pending: np.ndarray) -> Solution:
        """The step plus the one that cancels its second-order effect on the outputs (Transtrum and Sethna, 2012)."""
        xp, problem = self.cascade.backend.xp, self.equations.problem
        probe = self._evaluated(velocity._replace(changes=[_PROBE * change for change in velocity.changes]))
        moved = self.equations.change_by(probe.outputs - self.start.evaluation.outputs)
        second_order = (moved - _PROBE * problem.apply(velocity.changes)) / _PROBE**2
        second_order = xp.where(xp.isfinite(second_order), second_order, xp.zeros_like(second_order))
        bend = self.solver.solve(-second_order, alpha, pending)

        def squared_length(step: Solution) -> Array:
            return xp.sum(problem.flatten(step.changes) ** 2, axis=1, keepdims=True)

        is_gentle = squared_length(bend) <= _MOST_BEND**2 * squared_length(velocity)
        pairs = zip([velocity.dual, *velocity.changes], [bend.dual, *bend.changes], strict=True)
        dual, *changes = (xp.where(is_gentle, straight + extra, straight) for straight, extra in pairs)
        return Solution(dual, changes, velocity.statistics)

    def merits(self, evaluation: Evaluation) -> np.ndarray:
        """What each copy must lower, (c,): its own loss, or if the loss couples the copies, their sum."""
        if evaluation.loss.separable and self.cascade.outputs == "independent":
            return evaluation.losses
        return np.full(self.cascade.copies, evaluation.mean_loss)

    def run(self, starting_ratios: np.ndarray) -> Outcome:
        """Try until every copy has improved or has given up. At least one must be unsettled."""
        cascade = self.cascade
        before = self.merits(self.start.evaluation)
        rounding = _ROUNDINGS * float(np.finfo(cascade.dtype).eps) * np.abs(before)
        ratios = starting_ratios
        pending = ~self.start.settled
        moved = np.zeros_like(pending)
        accepted: Solution | None = None

        while pending.any():
            alpha = self._unit_alpha * self._as_factors(ratios)
            tried = self._merged(pending, self.propose(alpha, pending), accepted)
            evaluation = self._evaluated(tried)
            rise = self.merits(evaluation) - before
            rejected = pending & ~(rise < 0)  # NaN is a rejection too
            moved |= pending & ~rejected
            accepted = self._merged(moved, tried, None)
            hopeless = (rise <= rounding) | (ratios * STIFFENING > MOST_RATIO)
            pending = rejected & ~hopeless
            ratios = np.where(pending, ratios * STIFFENING, ratios)

        assert accepted is not None
        if not moved.any():
            evaluation = self.start.evaluation
        elif rejected.any():  # the last try held changes that have been undone since
            evaluation = self._evaluated(accepted)
        # A copy that gave up says nothing about the α that suits another batch.
        next_ratios = np.where(moved, np.maximum(ratios / EASING, LEAST_RATIO), starting_ratios)
        return Outcome(Position(evaluation, ~moved), next_ratios, alpha, accepted)

    def _as_factors(self, numbers: np.ndarray) -> Array:
        """(c,) on the host -> (c, 1, 1) on the backend."""
        return self.cascade.backend.asarray(numbers[:, None, None], self.cascade.dtype)

    def _evaluated(self, solution: Solution) -> Evaluation:
        start = self.start.evaluation
        pairs = zip(self.cascade.packages, solution.changes, strict=True)
        trial = self.cascade.with_weights([package.weights + change for package, change in pairs])
        return Evaluation(trial, start.batch, start.loss)

    def _merged(self, copies: np.ndarray, solution: Solution, others: Solution | None) -> Solution:
        """`solution` for some `copies` (c,), and for the rest `others`, or zeros."""
        if copies.all():
            return solution
        xp = self.cascade.backend.xp
        chosen = self._as_factors(copies) > 0
        arrays = [solution.dual, *solution.changes]
        rest: Sequence[Array] = list(map(xp.zeros_like, arrays)) if others is None else [others.dual, *others.changes]
        dual, *changes = (xp.where(chosen, array, other) for array, other in zip(arrays, rest, strict=True))
        return Solution(dual, changes, solution.statistics)
