"""Turns a classifier's outputs into logits, on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize

from ..training.losses import log_softmax

# The priors' strengths, in nats: on the logarithm of the weights' sum, on uneven weights, and on each offset.
_SCALE_PRIOR, _EVEN_PRIOR, _OFFSET_PRIOR = 1.0, 0.5, 0.25
# Free offsets move the borders between classes. That costs accuracy unless they gain this share of the loss.
_LEAST_GAIN_OF_OFFSETS = 0.02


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

    Weak priors keep it sensible when the rows are few or all classed right. With several outputs, the offsets follow
    the classes' frequencies, unless free ones are clearly better.
    """
    stacked, truth = np.stack(outputs), (rows.targets > 0.5).astype(np.float64)
    n_rows, s = truth.shape
    free = _likeliest(stacked, truth, rows.weights, np.eye(s))
    if s == 1:
        return free
    log_sizes = np.log(rows.weights @ truth + 0.5)
    by_frequency = _likeliest(stacked, truth, rows.weights, (log_sizes - log_sizes.mean())[None])
    least_gain = _LEAST_GAIN_OF_OFFSETS * by_frequency.loss + (s - 2) / n_rows
    best = min(by_frequency, free._replace(loss=free.loss + least_gain), key=lambda logits: logits.loss)
    is_present = truth.any(axis=0)  # a class with too few rows to hold any out is not thereby unlikely
    return best._replace(offsets=np.where(is_present, best.offsets, best.offsets[is_present].mean()))


def brier_score(outputs: Sequence[np.ndarray], logits: Logits, rows: Judged) -> float:
    """The mean squared error of the probabilities that `logits` makes of some models' outputs."""
    truth = (rows.targets > 0.5).astype(np.float64)
    _, errors = _log_loss(np.tensordot(logits.weights, np.stack(outputs), 1) + logits.offsets, truth)
    return float(np.mean(rows.weights @ errors**2)) / len(truth) + 1e-300


def _likeliest(stacked: np.ndarray, truth: np.ndarray, row_weights: np.ndarray, patterns: np.ndarray) -> Logits:
    """The calibration of outputs (models, v, s) whose offsets are a mixture of some `patterns` (k, s)."""
    n_models, n_rows, _ = stacked.shape
    weights_of_rows = row_weights[:, None]

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = np.exp(parameters[:n_models]), parameters[n_models:] @ patterns
        losses, errors = _log_loss(np.tensordot(weights, stacked, 1) + offsets, truth)
        errors *= weights_of_rows
        shares, log_scale = weights / weights.sum(), np.log(weights.sum())
        priors = _SCALE_PRIOR * log_scale**2 - _EVEN_PRIOR * np.log(n_models * shares).sum()
        value = np.sum(losses * weights_of_rows) + priors + _OFFSET_PRIOR * offsets @ offsets
        by_weights = weights * np.tensordot(stacked, errors, 2)
        by_weights += 2 * _SCALE_PRIOR * log_scale * shares + _EVEN_PRIOR * (n_models * shares - 1)
        return value, np.r_[by_weights, patterns @ (errors.sum(axis=0) + 2 * _OFFSET_PRIOR * offsets)]

    start = np.r_[np.full(n_models, -np.log(n_models)), np.zeros(len(patterns))]
    bounds = [(-12, 4)] * n_models + [(-30, 30)] * len(patterns)
    found = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-5, "maxiter": 50})
    return Logits(np.exp(found.x[:n_models]), found.x[n_models:] @ patterns, found.fun / n_rows + 1e-12)


def _log_loss(logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Terms that sum to each row's loss, and its gradient. One column is the log-odds of the second class."""
    if logits.shape[1] == 1:
        log_normaliser = np.logaddexp(0, logits)
        return log_normaliser - truth * logits, np.exp(logits - log_normaliser) - truth
    log_p = log_softmax(np, logits)
    return -truth * log_p, np.exp(log_p) - truth
