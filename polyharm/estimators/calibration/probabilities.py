"""Turns a classifier's outputs into logits, on held-out rows."""

import math

import numpy as np
from scipy.optimize import minimize

from ...backends import Backend
from ...training.data.predictions import Predictions
from ...training.losses import log_softmax


def fit_logits(backend: Backend, held_out: Predictions, usual_scale: float) -> tuple[float, float]:
    """The scale, and for two classes the offset, that give the outputs the best likelihood.

    A weak prior around `usual_scale` keeps them sensible when the rows are few or all classed right.
    """
    xp = backend.xp
    outputs, truth = (backend.asarray(held_out.outputs, "float64"), backend.asarray(held_out.targets > 0.5, "float64"))
    binary, n_rows = outputs.shape[1] == 1, sum(held_out.processes.counts(outputs.shape[0]))
    if binary:
        outputs, truth = xp.concat([0 * outputs, outputs], axis=1), xp.concat([1 - truth, truth], axis=1)
    shifted = backend.asarray([0, 1] if binary else [0], "float64")

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_scale, offset = parameters.tolist()
        scaled = outputs * (usual_scale * math.exp(log_scale))
        log_p = log_softmax(xp, scaled + offset * shifted)
        error = xp.exp(log_p) - truth
        value, *gradient = (
            held_out.mean(backend, terms) for terms in (-truth * log_p, error * scaled, error * shifted)
        )
        return value + 2 * float(parameters @ parameters) / n_rows, gradient + 4 * parameters / n_rows

    log_scale, offset = minimize(objective, np.zeros(2), jac=True, bounds=[(-6, 4), (-20, 20)], tol=1e-6).x
    return usual_scale * math.exp(log_scale), float(offset)
