"""Stochastic gradient descent on the values."""

from dataclasses import KW_ONLY, dataclass

from .._checks import positive
from ..backends import Array
from ..model import Cascade
from ..model.kernel import TINY
from .losses import Loss, LossTerms
from .optimizer import Optimizer, Report, State
from .schedules import Schedule
from .solvers.sizes import Sizes
from .step.batch import Batch, Pass

_ADAM_RATE, _ADAM_DECAY, _ADAM_FLOOR = 0.02, 0.999, 1e-8


def loss_gradient(forward: Pass, terms: LossTerms, total_weight: Array) -> list[Array]:
    """The gradient, by each package's weights, of the batch's weighted loss over `total_weight`."""
    xp, weights = forward.cascade.backend.xp, forward.weights
    by_outputs = terms.gradient / total_weight
    problem = forward.linearise(by_outputs if weights is None else by_outputs * weights)
    return problem.apply_transposed(xp.ones_like(by_outputs[None, :, :1].mT))


@dataclass(frozen=True)
class SGD(Optimizer):
    """Y ← Y − a_n × the gradient of the batch's mean loss: the lecture's Robbins–Monro procedure.

    Args:
        rate: a_n, as a number or a schedule. No plain rate suits every scale of data, so without one
            this is Adam at a rate of 0.02, with a momentum of 0.9.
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
        adam = self.rate is None if self.adam is None else bool(self.adam)
        if self.rate is None and not adam:
            raise ValueError("Without Adam there is no default rate: give one, such as SGD(0.1).")
        rate = _ADAM_RATE if self.rate is None else self.rate
        momentum = positive("momentum", 0.9 * adam if self.momentum is None else self.momentum, or_zero=True)
        if momentum >= 1:
            raise ValueError(f"momentum is {momentum}: give a number from 0 to below 1.")
        rate = rate if callable(rate) else positive("rate", rate)
        vars(self).update(rate=rate, momentum=momentum, adam=adam)

    def spare_memory(self, cascade: Cascade, n_rows: int) -> int:
        sizes, limit = Sizes.of(cascade, n_rows), self.memory_limit or cascade.backend.memory_limit
        needed = sizes.pass_bytes + 4 * cascade.n_parameters * sizes.itemsize
        if needed > limit:
            raise sizes.refusal(needed, limit)
        return limit - needed

    def advance(self, cascade: Cascade, batch: Batch, state: State) -> tuple[Cascade, Report]:
        xp, n = cascade.backend.xp, len(cascade.packages)
        forward, loss, terms = self._forward(cascade, batch, state)
        weights = xp.ones_like(batch.targets[:, :1]) if batch.weights is None else batch.weights
        directions = loss_gradient(forward, terms, batch.processes.sum(xp.sum(weights, keepdims=True)) + TINY)
        rate = state.pace * (self.rate(state.step) if callable(self.rate) else self.rate or 0.0)

        wanted = n * (bool(self.momentum) + bool(self.adam))
        if state.moments and len(state.moments) != wanted:
            raise ValueError("This state is from an optimizer with other settings: start with state=None.")
        means: list[Array] = []
        squares: list[Array] = []
        if self.adam:
            squares = _blend(state.moments[-n:], [g * g for g in directions], _ADAM_DECAY, state.step)
        if self.momentum:
            directions = means = _blend(state.moments[:n], directions, self.momentum, state.step)
        if self.adam:
            directions = [d / (xp.sqrt(square) + _ADAM_FLOOR) for d, square in zip(directions, squares, strict=True)]
        stepped = [package.weights - rate * d for package, d in zip(cascade.packages, directions, strict=True)]
        return cascade.with_weights(stepped), Report(loss, state.next((*means, *squares)))


def _blend(averages: tuple[Array, ...], news: list[Array], decay: float, step: int) -> list[Array]:
    """Exponential averages, with Adam's correction for the first steps built in."""
    if not averages:
        return news
    share = (1 - decay) / (1 - decay ** (step + 1))
    return [average + share * (new - average) for average, new in zip(averages, news, strict=True)]
