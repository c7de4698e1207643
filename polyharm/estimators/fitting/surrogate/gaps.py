"""What held-out runs can't show: the error between the lines of a survey, or the levels of a grid."""

import numpy as np

from ....uncertainty.process import Posterior
from .kriging import Kriging
from .runs import Runs

# Runs have gaps if the variance between them is typically this many times that at a held-out run.
_GAP_RATIO, _GAP_PROBES = 10.0, 200
# A column is on a grid if each of its values is shared by this many runs. Leaving out more than so many is too slow.
_LEAST_RUNS_OF_A_LEVEL, _MOST_RUNS_OF_A_LEVEL, _MOST_GRID_COLUMNS = 3, 1000, 10
_LEVELS_TRIED = 3
# A missing level doubles a gap. Errors in the usual gaps are trusted to be at most this many times smaller.
_GAIN_OF_A_LEVEL = 4.0
# On fewer levels, a kernel's width can be tuned to predict each of them by chance.
_LEAST_LEVELS_TO_TELL, _FAR_BETTER = 10, 4.0


def has_gaps(runs: Runs, posterior: Posterior) -> bool:
    """Whether the runs lie along lines or in clusters, so that held-out ones don't test what lies between."""
    count = min(_GAP_PROBES, runs.n_learnable // 2)
    between = (runs.X[:count, :] + runs.X[count : 2 * count, :]) / 2
    variances = posterior.term.function.variance(posterior.term.inputs(between, "float64")[0])
    typical = np.median(posterior.held_out) + posterior.noise
    return bool(np.median(runs.backend.to_host(variances)) > _GAP_RATIO * typical)


def is_grid(points: np.ndarray) -> bool:
    """Whether every column of `points` (k, n), on the host, takes only a few levels."""
    return all(len(np.unique(column)) <= len(column) / _LEAST_RUNS_OF_A_LEVEL for column in points.T)


def clearly_better_between_levels(kriging: Kriging, rival: Kriging, points: np.ndarray) -> bool:
    """Whether left-out levels of a grid show a spline to be far better than a rival."""
    if min(len(np.unique(column)) for column in points.T) < _LEAST_LEVELS_TO_TELL:
        return False
    own, theirs = (max((error for error, _ in _without_levels(one, points)), default=0.0) for one in (kriging, rival))
    return _FAR_BETTER**2 * own < theirs


def level_between_levels(kriging: Kriging, points: np.ndarray) -> float:
    """The least factor on the spline's variance for rows between the levels of a grid."""
    between = np.random.default_rng(0).uniform(points.min(axis=0), points.max(axis=0), (_GAP_PROBES, points.shape[1]))
    most_variance = _GAIN_OF_A_LEVEL**2 * kriging.variances(kriging.runs.backend.asarray(between, "float64")).mean()
    factors = [error / (min(variance, most_variance) + 1e-300) for error, variance in _without_levels(kriging, points)]
    return max(factors, default=0.0)


def _without_levels(kriging: Kriging, points: np.ndarray) -> list[np.ndarray]:
    """For each column of the spline's `points` (k, n): the mean squared error and variance at left-out inner levels.

    On a grid, a run shares each coordinate with others, and is predicted far better than a row between the levels.
    """
    sets, columns_of_sets = [], []
    for number, column in enumerate(points.T[:_MOST_GRID_COLUMNS]):
        levels = np.unique(column, return_inverse=True)[1]
        inner = np.arange(1, levels.max())
        for level in inner[:: max(1, len(inner) // _LEVELS_TRIED)]:
            runs = np.flatnonzero(levels == level)
            if len(runs) <= _MOST_RUNS_OF_A_LEVEL:
                sets.append(runs)
                columns_of_sets.append(number)
    if not sets:
        return []
    found, owners = kriging.without(sets), np.array(columns_of_sets)
    return [found[owners == number].mean(axis=0) for number in np.unique(owners)]
