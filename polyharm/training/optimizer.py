"""What all optimizers share: their state, their report and the checks around a step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._checks import positive
from ..backends import Array
from ..model import Cascade
from .losses import Loss, as_loss
from .processes import ALONE
from .randomness import Use, generator_for
from .slopes import checked_slopes
from .solvers import SolverStatistics
from .step.batch import Batch, checked_arrays
from .step.evaluation import Evaluation
from .step.row_sampling import sample_rows_by_gradient
from .step.weights import weight_unit


@dataclass(frozen=True, slots=True)
class State:
    """What an optimizer remembers between steps.

    Attributes:
        step: The number of steps taken.
        seed: With `step`, it fixes the next step's random choices.
        pace: A factor on every step's size, which a stall or a recovery lowers.
        moments: SGD's running averages, shaped like each package's weights.
        ratios: With `AdaptiveAlpha`, each copy's relative α for the next step.
        preconditioned_share: With `AdaptiveAlpha`, the share of the predicted iterations that the "matrix_free"
            solver last needed. It starts hopeful, and the next step's solver is chosen by it.
    """

    step: int = 0
    seed: int = 0
    pace: float = 1.0
    moments: tuple[Array, ...] = field(default=(), repr=False)
    ratios: tuple[float, ...] = ()
    preconditioned_share: float = field(default=0.05, repr=False)

    def __setstate__(self, values: list[Any]) -> None:
        # A pickle holds the fields in order, and an older one lacks the last ones.
        State.__init__(self, *values)

    def generator(self, use: Use = Use.OUTPUT_CHOICE) -> np.random.Generator:
        """The source of this step's randomness for one `use`."""
        return generator_for(use, self.seed, self.step)

    def next(self, moments: tuple[Array, ...] = ()) -> "State":
        """The state after one more step."""
        return State(self.step + 1, self.seed, self.pace, moments, self.ratios, self.preconditioned_share)


@dataclass(slots=True)
class Report:
    """What a step did.

    Attributes:
        loss: The batch's mean loss before the step.
        state: Give it to the next step.
        multipliers: Gauss–Newton's β (r, s), such that ΔY = ½ Σ_ij β_ij ∂output_ij/∂Y (25).
            With `sample` below 1, it has the sampled rows only. With gradients, further rows follow:
            one for each row and direction with a known slope.
        alpha: Gauss–Newton's α, of shape (copies,).
        solver: Gauss–Newton's solver and its statistics.
        new_loss: With `AdaptiveAlpha`, the batch's mean loss after the step.
    """

    loss: float
    state: State
    multipliers: Array | None = field(default=None, repr=False)
    alpha: Array | None = field(default=None, repr=False)
    solver: SolverStatistics | None = None
    new_loss: float | None = None


class Optimizer(ABC):
    """An immutable rule for one step."""

    loss: Any
    sample: float
    memory_limit: int | None

    @property
    def checks_its_steps(self) -> bool:
        """Whether a step never raises its batch's loss, and returns the very same cascade if it can't lower it."""
        return False

    @property
    def schedule(self) -> Callable[[int], float] | None:
        """The function of the step's number that scales its size, if there is one."""
        return None

    def step(
        self,
        cascade: Cascade,
        X: Any,
        T: Any,
        state: State | None = None,
        sample_weight: Any = None,
        *,
        gradients: Any = None,
    ) -> tuple[Cascade, Report]:
        """Take one step on a batch, and return a new cascade with a report.

        Args:
            cascade: It is left as it is.
            X: Inputs (r, n).
            T: Targets (r, s), or (r,) for one output.
            state: The last step's ``report.state``.
            sample_weight: (r,). A weight of 2 counts as the row given twice.
            gradients: The targets' derivatives by the inputs (r, s, n), with NaN where unknown, or `Slopes`.

        Raises:
            TrainingError: The step can't be solved or isn't finite.
            MemoryLimitError: The step needs more than `memory_limit`.
        """
        rows, targets, weights = checked_arrays(cascade, X, T, sample_weight)
        slopes = checked_slopes(gradients, cascade, rows.count)
        self.spare_memory(cascade, rows.count, 0 if slopes is None else int(slopes.rows_of_each().sum()))
        unit = weight_unit(weights, ALONE)
        with cascade.backend.scope(own_threads=True):
            batch = Batch.of(cascade, rows.data, targets, weights, slopes=slopes, weight_unit=unit)
            loss: Loss = self.loss
            loss.check_targets(cascade.backend.xp, batch.targets)
            cascade, report = self.advance(cascade, batch, state or State())
        if report.multipliers is not None:
            report = replace(report, multipliers=rows.restore(report.multipliers), alpha=rows.restore(report.alpha))
        return cascade, report

    @abstractmethod
    def spare_memory(self, cascade: Cascade, n_rows: int, slope_rows: int = 0) -> int:
        """The bytes of `memory_limit` that a step on so many rows leaves. Raises if it doesn't fit."""

    @abstractmethod
    def advance(self, cascade: Cascade, batch: Batch, state: State) -> tuple[Cascade, Report]:
        """`step`, for a checked batch, inside the backend's scope."""

    def _check_common(self) -> None:
        object.__setattr__(self, "loss", as_loss(self.loss))
        object.__setattr__(self, "sample", positive("sample", self.sample))
        if self.sample > 1:
            raise ValueError(f"sample is {self.sample}: give a share of the rows, at most 1.")
        if self.memory_limit is not None:
            object.__setattr__(self, "memory_limit", max(1, int(positive("memory_limit", self.memory_limit))))

    def _evaluate(self, cascade: Cascade, batch: Batch, state: State) -> Evaluation:
        """The whole batch's finite loss, with the rows that the step is taken from."""
        evaluation = Evaluation(cascade, batch, self.loss)
        evaluation.require_finite()
        if self.sample < 1:
            if batch.slopes is not None:
                raise ValueError("Rows with gradients can't be sampled: give sample=1, and a smaller batch.")
            gradient, generator = evaluation.terms.gradient, state.generator(Use.ROW_SAMPLING)
            evaluation.keep(*sample_rows_by_gradient(cascade.backend, gradient, batch.weights, self.sample, generator))
        return evaluation
