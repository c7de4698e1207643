"""How a step's size changes from step to step, and Gauss–Newton's α in its other forms."""

from dataclasses import dataclass

from .._checks import positive


@dataclass(frozen=True)
class Constant:
    """a_n = rate."""

    rate: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", positive("rate", self.rate))

    def __call__(self, step: int) -> float:
        return self.rate


@dataclass(frozen=True)
class RobbinsMonro:
    """a_n = rate / (1 + n / delay)^power, for which Σa = ∞ and Σa² < ∞.

    Args:
        rate: The first step's size.
        delay: The number of steps over which the size stays near `rate`.
        power: Above 0.5 and at most 1; anything else breaks one of the two conditions.
    """

    rate: float = 1.0
    delay: float = 100.0
    power: float = 1.0

    def __post_init__(self) -> None:
        for name in ("rate", "delay", "power"):
            object.__setattr__(self, name, positive(name, getattr(self, name)))
        if not 0.5 < self.power <= 1:
            broken = "Σa is finite, so training can stall" if self.power > 1 else "Σa² is infinite, so noise remains"
            raise ValueError(f"With power={self.power}, {broken}. Give a power above 0.5 and at most 1.")

    def __call__(self, step: int) -> float:
        return self.rate / (1 + step / self.delay) ** self.power


Schedule = Constant | RobbinsMonro


@dataclass(frozen=True)
class RelativeAlpha:
    """α as a multiple of the mean diagonal of J Jᵀ, for each copy and batch.

    It needs no retuning when the widths, the depth or the scale of the inputs change.
    """

    ratio: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "ratio", positive("ratio", self.ratio))


@dataclass(frozen=True)
class AdaptiveAlpha:
    """Levenberg–Marquardt: a relative α for each copy, which follows whether its steps lower the batch's loss.

    A step that does divides the copy's ratio by 2.5. One that doesn't is undone, and tried again with 4 times
    the ratio. It is for fitting to convergence, with all rows in one batch, and best in float64.

    Args:
        ratio: Where α starts, as in `RelativeAlpha`.
        accelerated: Whether to bend each step along the outputs' curvature, by geodesic acceleration. That costs
            a forward pass, and converges in several times fewer steps. The step is then no longer the paper's.
    """

    ratio: float = 1.0
    accelerated: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "ratio", positive("ratio", self.ratio))


@dataclass(frozen=True)
class ScheduledAlpha:
    """α_n = alpha / a_n, because a Gauss–Newton step's size is about 1 / α."""

    alpha: float | RelativeAlpha
    schedule: Schedule

    def __post_init__(self) -> None:
        if isinstance(self.alpha, AdaptiveAlpha):
            raise ValueError("An AdaptiveAlpha sets its own course: give it alone, or schedule a RelativeAlpha.")
        if not isinstance(self.alpha, RelativeAlpha):
            object.__setattr__(self, "alpha", positive("alpha", self.alpha))
        if not callable(self.schedule):
            raise TypeError(f"schedule is {self.schedule!r}: give Constant(...) or RobbinsMonro(...).")
