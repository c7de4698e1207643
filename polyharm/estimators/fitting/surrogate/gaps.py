"""What held-out runs can't show: the error between the lines of a survey, or the levels of a grid."""

import numpy as np

from ...calibration.process import Posterior
from .kriging import Kriging
from .runs import Runs

# Runs have gaps if the variance between them is typically this many times that at a held-out run.
_GAP_RATIO, _GAP_PROBES = 10.0, 200
# A column is on a grid if each of its values is shared by this many runs. Leaving out more than so many is too slow.
_LEAST_RUNS_OF_A_LEVEL, _MOST_RUNS_OF_A_LEVEL, _MOST_GRID_COLUMNS = 3, 1000, 10


def has_gaps(runs: Runs, posterior: Posterior) -> bool:
    """Whether the runs lie along lines or in clusters, so that held-out ones don't test what lies between."""
    count = min(_GAP_PROBES, runs.n_learnable // 2)
    between = (runs.X[:count, :] + runs.X[count : 2 * count, :]) / 2
    variances = posterior.term.function.variance(posterior.term.inputs(between, "float64")[0])
    typical = np.median(posterior.held_out) + posterior.noise
    return bool(np.median(runs.backend.to_host(variances)) > _GAP_RATIO * typical)


def amplitude_between_levels(kriging: Kriging, points: np.ndarray) -> float:
    """The amplitude that the spline's errors call for between the levels of a grid, or 0 if the runs are on none.

    On a grid, a run shares each coordinate with others, and is predicted far better than a row between the levels.
    So the middle level of each column is left out whole. `points` (k, n) are the spline's, on the host.
    """
    amplitudes = []
    for column in points.T:
        levels, level_of_run = np.unique(column, return_inverse=True)
        if 3 <= len(levels) <= len(column) / _LEAST_RUNS_OF_A_LEVEL and len(amplitudes) < _MOST_GRID_COLUMNS:
            members = np.flatnonzero(level_of_run == len(levels) // 2)
            if len(members) <= _MOST_RUNS_OF_A_LEVEL:
                amplitudes.append(kriging.amplitude_without(members))
    return max(amplitudes, default=0.0)
