"""A fitted spline's error at rows that it was not fitted to."""

import numpy as np
from scipy.spatial import KDTree

from ..backends import get_backend, spans
from .basis import Basis
from .deviation import left_out_on_host
from .spline import Spline
from .trials import Trial, query_like_trial

#: Neighbourhoods that are solved together. It bounds the memory.
_BATCH = 16


def held_out_error(spline: Spline, smoothing: float, trial: Trial | None) -> np.ndarray:
    """(s,): the RMSE at rows whose groups are held out, or NaN if none can be. Without a `trial`, one is made."""
    numpy, own = get_backend("numpy"), spline.samples
    with numpy.scope(own_threads=True):
        if trial is None:
            looseness = own.smoothing / smoothing if smoothing else np.ones(len(own.points))
            trial = query_like_trial(own._replace(smoothing=looseness), None, spline.kernel, smoothing)
        parts = [_left_out(spline, smoothing, trial, batch) for batch in spans(len(trial.members), _BATCH)]
    members, residuals = map(np.concat, zip(*parts, strict=True))
    if not len(members):
        return np.full(spline.n_outputs, np.nan)

    # A trial's sample may be the mean of several. What leaving it out adds to its residual, it adds to theirs.
    judged = trial.samples.take(members)
    distances, nearest = KDTree(own.points, leafsize=64, balanced_tree=False).query(judged.points)
    if len(moved := np.flatnonzero(distances > 0)):
        mean, one = judged.take(moved), own.take(nearest[moved])
        residuals[moved] += one.values - values_on_host(spline, one.points)
        residuals[moved] -= mean.values - values_on_host(spline, mean.points)
    return np.sqrt(np.average(residuals**2, axis=0, weights=1 / judged.smoothing) + spline.noise.scatter)


def _left_out(spline: Spline, smoothing: float, trial: Trial, batch: slice) -> tuple[np.ndarray, np.ndarray]:
    """In some neighbourhoods: the samples (m,) that can be held out, and their residuals (m, s)."""
    numpy, members = get_backend("numpy"), trial.members[batch]
    points, values, looseness = trial.samples.stacked(members, numpy)
    basis = Basis(points, spline.kernel, spline.degree, numpy)
    residuals, variances = left_out_on_host(basis, smoothing * looseness, values, trial.groups[batch])
    counts = np.isfinite(variances) & (np.arange(members.shape[1]) < trial.inner)
    return members[counts], residuals[counts]


def values_on_host(spline: Spline, points: np.ndarray) -> np.ndarray:
    """The values at host points that have already been multiplied by the metric."""
    with spline.backend.scope():
        return spline.backend.to_host(spline.in_metric(spline.backend.asarray(points, "float64"), 0))
