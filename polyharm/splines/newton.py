"""Newton's method within a trust region and bounds, for a cost that has an estimate of its curvature."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# A step that gains less than the first share of what it promised was too long. Above the second, it was too short.
_POOR, _GOOD = 0.25, 0.75
_MOST_REACH = 2.0
_DAMPINGS = 2.0 ** np.arange(-10, 30, 0.5)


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
    eigenvalues, axes = np.linalg.eigh(limits[:, None] * curvature * limits)
    steps = axes @ ((axes.T @ (-limits * gradient))[:, None] / (np.abs(eigenvalues)[:, None] + _DAMPINGS))
    fits = np.abs(steps).max(axis=0) <= 1
    return limits * steps[:, np.argmax(fits)] if fits.any() else np.zeros_like(limits)
