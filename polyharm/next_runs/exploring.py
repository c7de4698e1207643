"""Picks the runs that most lower the variance of the model's errors, summed over the space."""

import numpy as np

from .outlook import Outlook
from .spaces import Box, Candidates


def explore(outlook: Outlook, space: Box | Candidates, n_picks: int, is_relative: bool) -> np.ndarray:
    """(n_picks, count). A variance doesn't depend on what a run will give, so each pick is taken as already run.

    Args:
        is_relative: Whether errors count on the warped scale, and not in the outputs' own units.
    """
    backend, xp, sample = outlook.backend, outlook.backend.xp, space.sample()
    rows = np.concat([sample, space.outskirts()])
    weights = outlook.weights(rows)
    stretches = 1.0 if is_relative else outlook.stretches(rows)
    importance = backend.asarray(weights * stretches * (np.arange(len(rows)) < len(sample)), "float64")
    _, covariance, noise = outlook.posterior(rows)

    picks: list[int] = []
    for _ in range(n_picks):
        variances = xp.abs(xp.linalg.diagonal(covariance)) + noise + 1e-300
        gains = weights * backend.to_host(importance @ (covariance * covariance) / variances)
        gains[picks] = -1.0
        pick = int(np.argmax(gains))
        covariance = covariance - covariance[:, pick : pick + 1] * (covariance[pick, :] / variances[pick])
        picks.append(pick)
    return rows[picks]
