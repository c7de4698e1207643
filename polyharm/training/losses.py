"""Losses, with the derivatives that a step needs.

A row's loss is a sum over its outputs. A batch's loss is the weighted mean over its rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._checks import one_of, positive
from ..backends import Array

# Curvatures are raised so that no equation asks to change a logit or a logarithm by more than this.
_MOST_LOG_CHANGE = 3


class LossTerms(NamedTuple):
    """A loss at outputs (r, s). Each field is (r, s).

    Attributes:
        value: Terms that sum, along a row, to the row's loss.
        gradient: Its derivative by each output.
        curvature: A second derivative by each output, not negative, and 0 only where the gradient is.
    """

    value: Array
    gradient: Array
    curvature: Array


class Loss(ABC):
    """Subclass this for a loss or an objective of your own.

    Attributes:
        separable: Whether each output's term depends on that output alone. `AdaptiveAlpha` then judges
            independent copies one by one, instead of together.
    """

    separable = False

    @abstractmethod
    def evaluate(self, xp: Any, outputs: Array, targets: Array) -> LossTerms:
        """The terms at `outputs`, computed with the Array API namespace `xp`."""

    def check_targets(self, xp: Any, targets: Array) -> None:  # noqa: B027
        """Raise ValueError if this loss can't mean anything for `targets`."""


@dataclass(frozen=True)
class Squared(Loss):
    """(output − target)², the paper's loss."""

    separable = True

    def evaluate(self, xp: Any, outputs: Array, targets: Array) -> LossTerms:
        error = outputs - targets
        return LossTerms(error * error, error + error, xp.full_like(error, 2.0))


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 − target × output)², for targets of ±1."""

    separable = True

    def evaluate(self, xp: Any, outputs: Array, targets: Array) -> LossTerms:
        margin = 1.0 - targets * outputs
        active = xp.astype(margin > 0, outputs.dtype)
        margin *= active
        return LossTerms(margin * margin, -2.0 * targets * margin, active + active)

    def check_targets(self, xp: Any, targets: Array) -> None:
        if not xp.all((targets == 1) | (targets == -1)):
            raise ValueError("The squared hinge needs targets of +1 and -1: for one-hot rows, give 2 * T - 1.")


@dataclass(frozen=True)
class Huber(Loss):
    """The squared error up to `delta`, and linear beyond it."""

    delta: float = 1.0
    separable = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", positive("delta", self.delta))

    def evaluate(self, xp: Any, outputs: Array, targets: Array) -> LossTerms:
        error = outputs - targets
        # The curvature is that of the parabola that touches the loss from above.
        share = self.delta / xp.maximum(xp.abs(error), xp.full_like(error, self.delta))
        clipped = share * error
        return LossTerms(clipped * (error + error - clipped), clipped + clipped, share + share)


@dataclass(frozen=True)
class Poisson(Loss):
    """The Poisson deviance 2 (t ln(t / μ) − t + μ), for targets t ≥ 0. An output is ln μ."""

    separable = True

    def evaluate(self, xp: Any, outputs: Array, targets: Array) -> LossTerms:
        means = xp.exp(outputs)
        log_targets = xp.log(xp.where(targets > 0, targets, xp.ones_like(targets)))  # 0 ln 0 is 0
        value = 2 * (targets * (log_targets - outputs) + (means - targets))
        gradient = 2 * (means - targets)
        # The second derivative 2μ vanishes for a mean that is far too low, and Newton's step would overshoot.
        return LossTerms(value, gradient, xp.maximum(2 * means, xp.abs(gradient) / _MOST_LOG_CHANGE))

    def check_targets(self, xp: Any, targets: Array) -> None:
        if xp.any(targets < 0):
            raise ValueError("The Poisson loss needs counts or rates of 0 or more, and a target is negative.")


@dataclass(frozen=True)
class _Divergence(Loss):
    """A divergence between softmax outputs and smoothed one-hot targets.

    One output is the log-odds of class 1, with targets of 0 or 1.
    """

    smoothing: float = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "smoothing", positive("smoothing", self.smoothing))
        if self.smoothing >= 1:
            raise ValueError(f"smoothing is {self.smoothing}: give a share between 0 and 1.")

    @abstractmethod
    def _value_and_gradient(self, xp: Any, p: Array, smoothed: Array, log_ratio: Array) -> tuple[Array, Array]: ...

    def evaluate(self, xp: Any, outputs: Array, targets: Array) -> LossTerms:
        if outputs.shape[1] == 1:
            both_outputs = xp.concat([outputs, xp.zeros_like(outputs)], axis=1)
            both_targets = xp.concat([targets, 1.0 - targets], axis=1)
            value, gradient, curvature = self.evaluate(xp, both_outputs, both_targets)
            return LossTerms(value[:, :1] + value[:, 1:], gradient[:, :1], curvature[:, :1])
        smoothed = targets * (1 - self.smoothing) + self.smoothing / outputs.shape[1]
        log_p = log_softmax(xp, outputs)
        p = xp.exp(log_p)
        value, gradient = self._value_and_gradient(xp, p, smoothed, log_p - xp.log(smoothed))
        # The diagonal of the softmax's Fisher matrix vanishes for a row that is confidently wrong.
        return LossTerms(value, gradient, p * (1.0 - p) + xp.abs(gradient) / _MOST_LOG_CHANGE)

    def check_targets(self, xp: Any, targets: Array) -> None:
        valid = (targets >= 0) & (targets <= 1)
        if targets.shape[1] > 1:
            valid = valid & (xp.abs(xp.sum(targets, axis=1, keepdims=True) - 1) < 1e-2)
        if not xp.all(valid):
            raise ValueError("This loss needs one-hot rows of 0 and 1, or probabilities that sum to 1, as T.")


@dataclass(frozen=True)
class KL(_Divergence):
    """KL(softmax(outputs) ‖ smoothed targets): the reverse of the cross-entropy's direction."""

    def _value_and_gradient(self, xp: Any, p: Array, smoothed: Array, log_ratio: Array) -> tuple[Array, Array]:
        value = p * log_ratio
        return value, value - p * xp.sum(value, axis=1, keepdims=True)


@dataclass(frozen=True)
class CrossEntropy(_Divergence):
    """KL(smoothed targets ‖ softmax(outputs)): the cross-entropy, less its least value."""

    def _value_and_gradient(self, xp: Any, p: Array, smoothed: Array, log_ratio: Array) -> tuple[Array, Array]:
        return -smoothed * log_ratio, p - smoothed


def log_softmax(xp: Any, outputs: Array) -> Array:
    """The logarithm of each row's softmax."""
    shifted = outputs - xp.max(outputs, axis=1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))


LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "squared_hinge": SquaredHinge,
    "huber": Huber,
    "poisson": Poisson,
    "kl": KL,
    "cross_entropy": CrossEntropy,
}


def as_loss(loss: str | Loss) -> Loss:
    """The loss itself, or the one named, with its defaults."""
    return loss if isinstance(loss, Loss) else LOSSES[one_of("loss", loss, LOSSES)]()
