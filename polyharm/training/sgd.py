"""Stochastic gradient descent on the values."""

from dataclasses import KW_ONLY, dataclass

from .._checks import positive
from ..backends import Array
from ..model import Cascade
from ..model.kernel import TINY
from .losses import Loss
from .optimizer import Optimizer, Report, State
from .schedules import RobbinsMonro, Schedule
from .solvers.sizes import Sizes
from .step.batch import Batch
from .step.evaluation import Evaluation

# At a constant rate Adam never settles.
_DEFAULT_RATE = RobbinsMonro(0.02, delay=100, power=0.6)
_ADAM_MOMENTUM = 0.9
_ADAM_DECAY = 0.999
_ADAM_FLOOR = 1e-8


@dataclass(frozen=True)
class SGD(Optimizer):
    """Y ← Y − a_n × the gradient of the batch's mean loss: the Robbins–Monro procedure.

    Args:
        rate: a_n, as a number or a schedule. No plain rate suits every scale of data, so without one
            this is Adam with a momentum of 0.9, at ``RobbinsMonro(0.02, delay=100, power=0.6)``.
        loss: As for `GaussNewton`. "kl" and "cross_entropy" take one-hot rows as T, and smooth them.
        momentum: The share of the last direction that is kept, below 1: by default 0.9 with Adam, else 0.
        adam: Whether to divide each value's step by the running root mean square of its gradient.
        sample: Below 1, only this share of the rows is walked back, drawn by their gradients and reweighted.
        memory_limit: As for `GaussNewton`.
    """

    rate: float | Schedule | None = None
    _: KW_ONLY
    loss: str | Loss = "squared"
    momentum: float | None = None
    adam: bool | None = None
    sample: float = 1.0
    memory_limit: int | None = None

    def __post_init__(self) -> None:
        self._check_common()
        rate, momentum = self.rate, self.momentum
        adam = rate is None if self.adam is None else bool(self.adam)
        if rate is None:
            if not adam:
                raise ValueError("Without Adam there is no default rate: give one, such as SGD(0.1).")
            rate = _DEFAULT_RATE
        elif not callable(rate):
            rate = positive("rate", rate)
        if momentum is None:
            momentum = _ADAM_MOMENTUM if adam else 0.0
        momentum = positive("momentum", momentum, or_zero=True)
        if momentum >= 1:
            raise ValueError(f"momentum is {momentum}: give a number from 0 to below 1.")
        vars(self).update(rate=rate, momentum=momentum, adam=adam)

    @property
    def schedule(self) -> Schedule | None:
        return self.rate if callable(self.rate) else None

    def spare_memory(self, cascade: Cascade, n_rows: int, slope_rows: int = 0) -> int:
        sizes = Sizes.of(cascade, n_rows, slope_rows)
        limit = self.memory_limit or cascade.backend.memory_limit
        needed = sizes.pass_bytes + 4 * cascade.n_parameters * sizes.itemsize
        if needed > limit:
            raise sizes.refusal(needed, limit)
        return limit - needed

    def advance(self, cascade: Cascade, batch: Batch, state: State) -> tuple[Cascade, Report]:
        xp, n_packages = cascade.backend.xp, len(cascade.packages)
        # The state holds each package's mean gradient if there is momentum, and then its mean square for Adam.
        n_moments = n_packages * (bool(self.momentum) + bool(self.adam))
        if state.moments and len(state.moments) != n_moments:
            raise ValueError("This state is from an optimizer with other settings: start with state=None.")
        evaluation = self._evaluate(cascade, batch, state)
        directions = gradients = _loss_gradient(evaluation)

        means: list[Array] = []
        if self.momentum:
            means = _running_average(state.moments[:n_packages], gradients, self.momentum, state.step)
            directions = means
        squares: list[Array] = []
        if self.adam:
            squares = _running_average(state.moments[-n_packages:], [g * g for g in gradients], _ADAM_DECAY, state.step)
            directions = [d / (xp.sqrt(square) + _ADAM_FLOOR) for d, square in zip(directions, squares, strict=True)]

        rate = state.pace * self._rate_at(state.step)
        stepped = [package.weights - rate * d for package, d in zip(cascade.packages, directions, strict=True)]
        return cascade.with_weights(stepped), Report(evaluation.mean_loss, state.next((*means, *squares)))

    def _rate_at(self, step: int) -> float:
        assert self.rate is not None  # the default was filled in on construction
        return self.rate(step) if callable(self.rate) else self.rate


def _loss_gradient(evaluation: Evaluation) -> list[Array]:
    """The gradient of the batch's mean loss by each package's weights."""
    batch, xp = evaluation.batch, evaluation.cascade.backend.xp
    row_weights = xp.ones_like(batch.targets[:, :1]) if batch.weights is None else batch.weights
    total_weight = batch.processes.sum(xp.sum(row_weights, keepdims=True)) + TINY
    by_outputs = evaluation.terms.gradient / total_weight
    if evaluation.weights is not None:
        by_outputs = by_outputs * evaluation.weights
    every_row = xp.ones_like(by_outputs[None, :, :1].mT)
    return evaluation.linearise(by_outputs).apply_transposed(every_row)


def _running_average(averages: tuple[Array, ...], news: list[Array], decay: float, step: int) -> list[Array]:
    """Exponential averages, with Adam's correction for the first steps built in."""
    if not averages:
        return news
    share = (1 - decay) / (1 - decay ** (step + 1))
    return [average + share * (new - average) for average, new in zip(averages, news, strict=True)]
