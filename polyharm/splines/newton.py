"""Newton's method within a trust region and bounds, for a cost that has an estimate of its curvature."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

# A step that gains less than the first share of what it promised was too long. Above the second, it was too short.
_POOR, _GOOD = 0.25, 0.75
_MOST_REACH = 2.0
_DAMPINGS = [2.0**power for power in range(-8, 23)]


class Evaluated(NamedTuple):
    """A vector (p,), its cost, and a function that gives the cost's gradient and curvature (p, p) there."""

    vector: np.ndarray
    cost: float
    derivatives: Callable[[], tuple[np.ndarray, np.ndarray]]


def descend(
    evaluate: Callable[[np.ndarray], Evaluated],
    start: np.ndarray,
    bounds: np.ndarray,
    strides: np.ndarray,
    evaluations: int,
    tolerance: float,
) -> Evaluated:
    """The least cost that is found within `bounds` (p, 2), before a step promises less than the `tolerance`.

    Args:
        strides: (p,), how far each number may move in the first step.
    """
    best, reach, derivatives = evaluate(np.clip(start, *bounds.T)), 1.0, None
    if not len(start) or not math.isfinite(best.cost):
        return best
    for _ in range(evaluations - 1):
        gradient, curvature = derivatives = derivatives or best.derivatives()
        if not np.isfinite(gradient + curvature).all():
            break
        is_stuck = best.vector == np.where(gradient > 0, *bounds.T)
        step = _step_within(gradient, curvature, reach * strides * ~is_stuck)
        promised = -step @ (gradient + 0.5 * curvature @ step)
        if promised < tolerance:
            break
        trial = evaluate(np.clip(best.vector + step, *bounds.T))
        share = (best.cost - trial.cost) / promised
        if share > _GOOD:
            reach = min(2 * reach, _MOST_REACH)
        elif share < _POOR:
            reach = 0.4 * float(np.max(np.abs(step) / strides))
        if trial.cost < best.cost:
            best, derivatives = trial, None
    return best


def _step_within(gradient: np.ndarray, curvature: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Newton's step, with the least damping that moves no number by more than its limit."""
    curvature, identity = limits[:, None] * curvature * limits, np.eye(len(limits))

    @cache
    def step_with(damping: float) -> np.ndarray:
        _, step, failure = lapack.dposv(curvature + damping * identity, -limits * gradient)
        return np.full_like(step, np.inf) if failure else step  # rounding can leave the curvature indefinite

    place = bisect_left(_DAMPINGS, True, key=lambda damping: np.abs(step_with(damping)).max() <= 1)
    return limits * (step_with(_DAMPINGS[place]) if place < len(_DAMPINGS) else 0.0)
