"""Chooses the smoothing by held-out errors.

Samples that are held out alone show the noise, and their many small errors measure it closely. They miss errors
that neighbours share, as along a track or at a station that is listed twice. Groups that are held out whole show
those, so they may raise the smoothing further.
"""

import numpy as np

from ..model.points import group_rows
from .held_out import SmoothingPath
from .kernels import RadialKernel
from .samples import Samples
from .trials import Trial, near_trial, wide_trial

#: Within this factor of the most smoothing that a trial can judge, one of merged samples must confirm it.
_NEAR_LIMIT = 100.0
#: They are merged as for this many times the smoothing found so far.
_AHEAD = 10.0
#: Samples within this share of the extent are at one place.
_SAME_PLACE = 1e-5


def choose_smoothing(
    samples: Samples, groups: np.ndarray | None, kernel: RadialKernel, degree: int
) -> tuple[float, Trial]:
    """The factor for the smoothing of `samples`, which is 0 unless more is clearly better, and the last trial.

    Args:
        samples: Without repeats, and with 1 / weight as their smoothing.
        groups: (k,), or None to find them.
    """
    smoothing, path = _raised(0.0, SmoothingPath(near_trial(samples, kernel, 0.0), kernel, degree), is_alone=True)
    smoothing = _raised_by_groups(smoothing, path)
    if wide := wide_trial(samples, groups, smoothing > 0):
        return _raised_by_groups(smoothing, SmoothingPath(wide, kernel, degree)), wide
    return smoothing, path.trial


def smoothing_within(path: SmoothingPath) -> float:
    """The same choice, from one trial."""
    alone = path.raised(0.0, is_alone=True)
    return _unless_mere_trend(alone, path.raised(alone, is_alone=False), path)


def _raised_by_groups(smoothing: float, path: SmoothingPath) -> float:
    return _unless_mere_trend(smoothing, *_raised(smoothing, path, is_alone=False))


def _unless_mere_trend(smoothing: float, raised: float, path: SmoothingPath) -> float:
    # Groups that are too far apart to predict each other would have all detail smoothed away, however exact it is.
    if raised > smoothing and path.trial.is_whole and not path.beats_the_tail(raised, path.trial.groups):
        return smoothing if path.beats_the_tail(smoothing, _places(path.trial)) else raised
    return raised


def _places(trial: Trial) -> np.ndarray:
    """Groups (1, m) of the samples that are at one place."""
    points = trial.samples.points[trial.members[0]]
    return group_rows(np.round(points / (_SAME_PLACE * np.ptp(points, axis=0).max())))[1][None]


def _raised(smoothing: float, path: SmoothingPath, is_alone: bool) -> tuple[float, SmoothingPath]:
    """This smoothing or a clearly better one above it, and the path of a trial that sees far enough to judge that."""
    while True:
        smoothing = path.raised(smoothing, is_alone)
        if smoothing < path.largest / _NEAR_LIMIT:
            return smoothing, path
        merged = near_trial(path.trial.samples, path.kernel, _AHEAD * smoothing)
        if len(merged.samples.points) > 0.9 * len(path.trial.samples.points):
            return smoothing, path
        path = SmoothingPath(merged, path.kernel, path.degree)
