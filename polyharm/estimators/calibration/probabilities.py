"""Turns a classifier's outputs into logits, on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize

from ...training.losses import log_softmax

# The priors' strengths, in nats: on the logarithm of the weights' sum, on uneven weights, and on each offset.
_SCALE_PRIOR, _EVEN_PRIOR, _OFFSET_PRIOR = 1.0, 0.5, 0.25


class Judged(Protocol):
    """The v rows that models are judged on, on the host."""

    @property
    def targets(self) -> np.ndarray:
        """(v, s), encoded."""

    @property
    def weights(self) -> np.ndarray:
        """(v,), of mean 1."""


class Logits(NamedTuple):
    """logits = Σ weight × outputs + offsets.

    Attributes:
        weights: One for each model, above 0.
        offsets: (s,).
        loss: The mean log loss, with the priors.
    """

    weights: np.ndarray
    offsets: np.ndarray
    loss: float


def fit_logits(outputs: Sequence[np.ndarray], rows: Judged) -> Logits:
    """The likeliest calibration of some models' held-out `outputs`, each (v, s) and roughly logits.

    Weak priors keep it sensible when the rows are few or all classed right.
    """
    stacked, truth = np.stack(outputs), (rows.targets > 0.5).astype(np.float64)
    n_models, n_rows, s = stacked.shape
    weights_of_rows = rows.weights[:, None]

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = np.exp(parameters[:n_models]), parameters[n_models:]
        losses, errors = _log_loss(np.tensordot(weights, stacked, 1) + offsets, truth)
        errors *= weights_of_rows
        shares, log_scale = weights / weights.sum(), np.log(weights.sum())
        priors = _SCALE_PRIOR * log_scale**2 - _EVEN_PRIOR * np.log(n_models * shares).sum()
        value = np.sum(losses * weights_of_rows) + priors + _OFFSET_PRIOR * offsets @ offsets
        by_weights = weights * np.tensordot(stacked, errors, 2)
        by_weights += 2 * _SCALE_PRIOR * log_scale * shares + _EVEN_PRIOR * (n_models * shares - 1)
        return value, np.r_[by_weights, errors.sum(axis=0) + 2 * _OFFSET_PRIOR * offsets]

    start = np.r_[np.full(n_models, -np.log(n_models)), np.zeros(s)]
    bounds = [(-12, 4)] * n_models + [(-30, 30)] * s
    found = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-5, "maxiter": 50})
    offsets, is_present = found.x[n_models:], truth.any(axis=0)
    if s > 1:  # a class with too few rows to hold any out is not thereby unlikely
        offsets = np.where(is_present, offsets, offsets[is_present].mean())
    return Logits(np.exp(found.x[:n_models]), offsets, found.fun / n_rows + 1e-12)


def _log_loss(logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Terms that sum to each row's loss, and its gradient. One column is the log-odds of the second class."""
    if logits.shape[1] == 1:
        log_normaliser = np.logaddexp(0, logits)
        return log_normaliser - truth * logits, np.exp(logits - log_normaliser) - truth
    log_p = log_softmax(np, logits)
    return -truth * log_p, np.exp(log_p) - truth
