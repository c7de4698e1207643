"""Huber's regression, for noise whose tails would pull least squares far off."""

from typing import Any

import numpy as np

from ...backends import Array
from ...training.losses import Huber
from ...uncertainty.errors import bulk_spread, standard_score
from .descent import descend
from .design import Design

# Tails are heavy if the errors' root mean square is this many times the spread of their bulk.
_HEAVY = 1.3
# A difference is clear at this many standard errors.
_CLEAR = 2.5
_MOST_ROUNDS = 4


def robustly(design: Design, least_squares: np.ndarray, *, wants_mean: bool) -> np.ndarray:
    """The coefficients of Huber's regression.

    If the model `wants_mean`, they replace those of `least_squares` only for outputs with heavy tails, and only where
    the held-out rows don't show that they miss the mean, as they do under skewed noise.
    """
    plain_errors, weights = design.held_out_errors(least_squares)
    is_heavy = np.sqrt(np.mean(plain_errors**2, axis=0)) > _HEAVY * bulk_spread(plain_errors)
    if wants_mean and not is_heavy.any():
        return least_squares
    coefficients, errors = _huber(design, least_squares, plain_errors)
    if not wants_mean:
        return coefficients

    bias = np.average(errors, axis=0, weights=weights) * (np.abs(standard_score(errors, weights)) > _CLEAR)
    coefficients[..., -1] -= bias
    is_worse = standard_score((errors - bias) ** 2 - plain_errors**2, weights) > _CLEAR / 2
    return np.where((is_heavy & ~is_worse)[:, None], coefficients, least_squares)


def _huber(design: Design, coefficients: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and their held-out errors. The loss's bend follows the errors as they shrink."""
    for _ in range(_MOST_ROUNDS):
        spread = bulk_spread(errors)
        in_spreads = design.with_targets(design.rows.targets / design.backend.asarray(spread, "float64"))
        coefficients = descend(in_spreads, _huber_loss, coefficients / spread[:, None], 2.0) * spread[:, None]
        errors, _ = design.held_out_errors(coefficients)
        if np.all(bulk_spread(errors) > 0.7 * spread):
            break
    return coefficients, errors


def _huber_loss(xp: Any, outputs: Array, targets: Array) -> tuple[Array, Array]:
    return Huber().evaluate(xp, outputs, targets)[:2]
