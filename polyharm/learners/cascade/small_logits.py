"""Trains a cascade's logits at a fraction of their size.

Logits are several times the size of other targets. A last package that large leaves nearly all of each step to the
packages before it, and the cascade learns less.
"""

from dataclasses import dataclass, replace
from typing import Any

from ...backends import Array
from ...model import Cascade
from ...training import Result
from ...training.losses import Loss, LossTerms

#: A power of 2, so that it can be taken out and put back without rounding.
GAIN = 4.0


@dataclass(frozen=True)
class Amplified(Loss):
    """A loss of the outputs times `GAIN`."""

    loss: Loss

    def evaluate(self, xp: Any, outputs: Array, targets: Array) -> LossTerms:
        value, gradient, curvature = self.loss.evaluate(xp, outputs * GAIN, targets)
        return LossTerms(value, gradient * GAIN, curvature * GAIN**2)


def with_outputs_times(result: Result, factor: float) -> Result:
    """A run whose cascades' outputs are multiplied by a factor."""

    def times(cascade: Cascade) -> Cascade:
        *inner, last = (package.weights for package in cascade.packages)
        return cascade.with_weights([*inner, last * factor])

    average, best = (cascade and times(cascade) for cascade in (result.average, result.best))
    return replace(result, latest=times(result.latest), average=average, best=best)
