"""Metrics, and rules for stopping."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from .._checks import count, positive
from ..backends import Array, home_of
from ..backends.placement import admit
from .losses import log_softmax
from .result import Result

#: Called after each epoch. Returning True stops the run.
Callback = Callable[[Result], bool | None]
#: (outputs, targets), both (r, s) on the backend -> a number.
Metric = Callable[[Array, Array], Any]


def accuracy(outputs: Array, targets: Array) -> float:
    """The share of rows whose largest output is their largest target; with one output, whose signs agree."""
    home = home_of(outputs)
    xp = home.xp
    targets, _ = admit(targets, home, "targets")
    with home.scope():
        targets = home.asarray(targets, "float64")
        if outputs.shape[1] == 1:
            right = (outputs[:, 0] > 0) == (xp.reshape(targets, (-1,)) > 0.5)
        else:
            right = xp.argmax(outputs, axis=1) == xp.argmax(targets, axis=1)
        return int(xp.count_nonzero(right)) / right.shape[0]


@dataclass(frozen=True)
class WithinEpsilon:
    """A metric: the share of rows whose outputs are within ε of their one-hot row.

    Args:
        epsilon: The Euclidean distance ε.
        exclusive: Whether they must also be more than ε from every other one-hot row.
            That adds nothing while ε is below 1/√2.
        softmax: Whether to take the softmax of the outputs first, as the KL losses do.
    """

    epsilon: float
    exclusive: bool = False
    softmax: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", positive("epsilon", self.epsilon))

    def __call__(self, outputs: Array, targets: Array) -> float:
        home = home_of(outputs)
        xp = home.xp
        if tuple(outputs.shape) != tuple(targets.shape) or outputs.shape[1] < 2:
            raise ValueError("The ε-criterion needs outputs and one-hot targets of one shape, with 2 or more columns.")
        with home.scope():
            is_own_class = home.asarray(targets, "float64") > 0.5
            points = xp.exp(log_softmax(xp, outputs)) if self.softmax else outputs
            squared_distances = xp.sum(points * points, axis=1, keepdims=True) - 2 * points + 1  # to each e_j
            near = squared_distances < self.epsilon**2
            met = xp.all(near == is_own_class, axis=1) if self.exclusive else xp.any(near & is_own_class, axis=1)
            return int(xp.count_nonzero(met)) / met.shape[0]


@dataclass(frozen=True)
class StopAt:
    """A callback that stops once the history's entry `name` is at least `value`.

    With ``metrics={"within": WithinEpsilon(0.1)}``, ``StopAt("validation_within", 1.0)`` waits for every row.
    """

    name: str
    value: float

    def __call__(self, result: Result) -> bool:
        return _entry(result, self.name) >= self.value


@dataclass(frozen=True)
class EarlyStopping:
    """Keep the best cascade, and slow down, then stop, when progress stalls.

    Args:
        patience: Stop after this many epochs without a new best.
        monitor: The history's entry to minimise.
        slowdown: Multiplies the steps' size after each epoch without a new best.
        min_gain: A best that is better by less than this share is kept, but counts as a stall.
    """

    patience: int = 5
    monitor: str = "validation_loss"
    slowdown: float = 1.0
    min_gain: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "patience", count("patience", self.patience))
        object.__setattr__(self, "min_gain", positive("min_gain", self.min_gain, or_zero=True))
        object.__setattr__(self, "slowdown", positive("slowdown", self.slowdown))
        if self.slowdown > 1:
            raise ValueError(f"slowdown is {self.slowdown}: give a factor of at most 1.")

    def review(self, result: Result) -> Result:
        """The run, given its newest epoch's score."""
        score = _entry(result, self.monitor)
        gained = score + self.min_gain * abs(score) < result.best_score
        if score < result.best_score:
            result = replace(result, best=result.current, best_score=score)
        if gained:
            return replace(result, stale_epochs=0)
        stale = result.stale_epochs + 1
        state = replace(result.state, pace=result.state.pace * self.slowdown)
        stopped = "early_stopping" if stale >= self.patience else result.stopped
        return replace(result, state=state, stale_epochs=stale, stopped=stopped)


def require_entry(name: str, names: Collection[str]) -> None:
    """Raise if `name` is not among the `names` of the history's entries."""
    if name not in names:
        raise ValueError(
            f"The history has no {name!r}, only {list(names)}. Give validation=(X, T), and name any metric in metrics."
        )


def _entry(result: Result, name: str) -> float:
    require_entry(name, result.history[-1])
    return result.history[-1][name]
