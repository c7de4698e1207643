"""Penalised linear models under any smooth loss, by L-BFGS. All the versions descend together."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ...backends import Array
from ...training.losses import Poisson
from .design import Design

#: (xp, outputs (versions, s, r), targets (s, r)) -> terms that sum to each row's loss, and its gradient.
type Objective = Callable[[Any, Array, Array], tuple[Array, Array]]

_PENALTY_STEP = 5.0
_MOST_LOGARITHM = 15.0
_MOST_PENALTIES, _MOST_ITERATIONS = 10, 40
# The penalty stops moving when the held-out loss gains less than this share.
_LEAST_GAIN = 1e-3


def log_loss(xp: Any, logits: Array, targets: Array) -> tuple[Array, Array]:
    """For targets of 0 and 1. One output is the log-odds of the second of two classes."""
    if logits.shape[1] == 1:
        sizes = xp.abs(logits)
        log_normaliser = 0.5 * (logits + sizes) + xp.log1p(xp.exp(-sizes))
        return log_normaliser - targets * logits, xp.exp(logits - log_normaliser) - targets
    shifted = logits - xp.max(logits, axis=1, keepdims=True)
    odds = xp.exp(shifted)
    total = xp.sum(odds, axis=1, keepdims=True)
    return xp.log(total) - xp.sum(targets * shifted, axis=1, keepdims=True), odds / total - targets


def poisson_loss(xp: Any, logarithms: Array, targets: Array) -> tuple[Array, Array]:
    """Half the deviance. Beyond any likely mean it goes on straight, so that a trial step can't overflow."""
    capped = xp.minimum(logarithms, xp.full_like(logarithms, _MOST_LOGARITHM))
    value, gradient, _ = Poisson().evaluate(xp, capped, targets)
    return 0.5 * (value + gradient * (logarithms - capped)), 0.5 * gradient


def descend(design: Design, objective: Objective, start: np.ndarray, curvature: float) -> np.ndarray:
    """Each version's coefficients (versions, s, k + 1), under the penalty that is best on the held-out rows.

    Args:
        start: Coefficients to start from.
        curvature: The loss's typical second derivative.
    """
    problem = _Problem(design, objective, curvature)
    penalty = max(1.0, 0.1 * curvature * len(design.variances))
    best = problem.solved(start, penalty)
    best_loss = problem.held_out_loss(best)
    least_gain = _LEAST_GAIN + min(0.2, 4 / np.count_nonzero(design.rows.testing))  # few rows gain by chance
    for factor in _PENALTY_STEP, 1 / _PENALTY_STEP:
        moved = False
        for _ in range(_MOST_PENALTIES):
            coefficients = problem.solved(best, penalty * factor)
            loss = problem.held_out_loss(coefficients)
            if not loss < (1 - least_gain) * best_loss:
                break
            best, best_loss, penalty, moved = coefficients, loss, penalty * factor, True
        if moved:
            break
    return best


class _Problem:
    def __init__(self, design: Design, objective: Objective, curvature: float) -> None:
        backend, rows = design.backend, design.rows
        self._design, self._objective = design, objective
        self._targets = backend.transposed(rows.targets)
        self._training = backend.asarray(rows.training[:, None, :], "float64")
        self._testing = backend.asarray(rows.testing[:, None, :], "float64")
        self._curvatures = curvature * np.r_[design.variances, rows.training[-1].sum()]

    def held_out_loss(self, coefficients: np.ndarray) -> float:
        xp = self._design.backend.xp
        losses, _ = self._objective(xp, self._design.outputs(coefficients), self._targets)
        return float(xp.sum(losses * self._testing))

    def solved(self, start: np.ndarray, penalty: float) -> np.ndarray:
        design, backend, xp = self._design, self._design.backend, self._design.backend.xp
        penalties = np.r_[np.full(len(design.variances), penalty), 1e-2]
        units = (self._curvatures + penalties) ** -0.5  # in these, the Hessian is near the identity

        def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = flat.reshape(start.shape) * units
            losses, by_outputs = self._objective(xp, design.outputs(coefficients), self._targets)
            by_outputs = xp.reshape(by_outputs * self._training, (-1, by_outputs.shape[-1]))
            gradient = xp.concat([by_outputs @ design.features, xp.sum(by_outputs, axis=1, keepdims=True)], axis=1)
            value = float(xp.sum(losses * self._training)) + 0.5 * np.sum(penalties * coefficients**2)
            return value, ((backend.to_host(gradient).reshape(start.shape) + penalties * coefficients) * units).ravel()

        options = {"maxiter": _MOST_ITERATIONS, "ftol": 2e-5, "gtol": 1e-2}
        found = minimize(value_and_gradient, (start / units).ravel(), jac=True, method="L-BFGS-B", options=options)
        return found.x.reshape(start.shape) * units
