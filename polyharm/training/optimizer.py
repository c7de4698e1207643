"""What all optimizers share: their state, their report and the checks around a step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._checks import positive
from ..backends import Array
from ..model import Cascade
from .losses import Loss, LossTerms, as_loss
from .solvers import SolverStatistics
from .step.batch import Batch, Pass, checked_arrays
from .step.row_sampling import sample_rows_by_gradient


@dataclass(frozen=True, slots=True)
class State:
    """What an optimizer remembers between steps.

    Attributes:
        step: The number of steps taken.
        seed: With `step`, it fixes the next step's random choices.
        pace: A factor on every step's size, which a stall or a recovery lowers.
        moments: SGD's running averages, shaped like each package's weights.
    """

    step: int = 0
    seed: int = 0
    pace: float = 1.0
    moments: tuple[Array, ...] = field(default=(), repr=False)

    def generator(self, use: int = 1) -> np.random.Generator:
        """The source of this step's randomness, one for each `use`."""
        return np.random.default_rng([self.seed, self.step, use])

    def next(self, moments: tuple[Array, ...] = ()) -> "State":
        """The state after one more step."""
        return State(self.step + 1, self.seed, self.pace, moments)


@dataclass(slots=True)
class Report:
    """What a step did.

    Attributes:
        loss: The batch's mean loss before the step.
        state: Give it to the next step.
        multipliers: Gauss–Newton's β (r, s), such that ΔY = ½ Σ_ij β_ij ∂output_ij/∂Y (25).
            With `sample` below 1, it has the sampled rows only.
        alpha: Gauss–Newton's α, of shape (copies,).
        solver: Gauss–Newton's solver and its statistics.
    """

    loss: float
    state: State
    multipliers: Array | None = field(default=None, repr=False)
    alpha: Array | None = field(default=None, repr=False)
    solver: SolverStatistics | None = None

    def convert(self, restore: Callable[[Array], Array]) -> None:
        """Turn the arrays into the kind that the user gave."""
        if self.multipliers is not None:
            self.multipliers, self.alpha = restore(self.multipliers), restore(self.alpha)


class Optimizer(ABC):
    """An immutable rule for one step."""

    loss: Any
    sample: float
    memory_limit: int | None

    def step(
        self, cascade: Cascade, X: Any, T: Any, state: State | None = None, sample_weight: Any = None
    ) -> tuple[Cascade, Report]:
        """Take one step on a batch, and return a new cascade with a report.

        Args:
            cascade: It is left as it is.
            X: Inputs (r, n).
            T: Targets (r, s), or (r,) for one output.
            state: The last step's ``report.state``.
            sample_weight: (r,). A weight of 2 counts as the row given twice.

        Raises:
            TrainingError: The step can't be solved or isn't finite.
            MemoryLimitError: The step needs more than `memory_limit`.
        """
        rows, targets, weights = checked_arrays(cascade, X, T, sample_weight)
        self.spare_memory(cascade, rows.count)
        with cascade.backend.scope(own_threads=True):
            batch = Batch.of(cascade, rows.data, targets, weights)
            loss: Loss = self.loss
            loss.check_targets(cascade.backend.xp, batch.targets)
            cascade, report = self.advance(cascade, batch, state or State())
        report.convert(rows.restore)
        return cascade, report

    def _check_common(self) -> None:
        object.__setattr__(self, "loss", as_loss(self.loss))
        if positive("sample", self.sample) > 1:
            raise ValueError(f"sample is {self.sample}: give a share of the rows, at most 1.")
        if self.memory_limit is not None:
            object.__setattr__(self, "memory_limit", int(positive("memory_limit", self.memory_limit)) or 1)

    def _forward(self, cascade: Cascade, batch: Batch, state: State) -> tuple[Pass, float, LossTerms]:
        """The pass that the step is taken from, the whole batch's loss, and the pass's loss terms."""
        forward = Pass(cascade, batch)
        loss, terms = forward.score(self.loss)
        if self.sample < 1:
            backend, generator = cascade.backend, state.generator(2)
            rows, factors = sample_rows_by_gradient(backend, terms.gradient, batch.weights, self.sample, generator)
            forward.keep(rows, factors)
            terms = LossTerms(*(backend.take_rows(term, rows) for term in terms))
        return forward, loss, terms

    @abstractmethod
    def spare_memory(self, cascade: Cascade, n_rows: int) -> int:
        """The bytes of `memory_limit` that a step on `n_rows` leaves. Raises if it doesn't fit."""

    @abstractmethod
    def advance(self, cascade: Cascade, batch: Batch, state: State) -> tuple[Cascade, Report]:
        """`step`, for a checked batch, inside the backend's scope."""
