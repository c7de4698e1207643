"""What a spline's settings are tried on: a few neighbourhoods of its samples, with groups to hold out in turn.

A neighbourhood is small, so that a trial costs the same for any number of samples, and it sees only so far. To see
further, the samples are merged first.
"""

from typing import NamedTuple

import numpy as np

from ..model.points import group_rows
from .clusters import query_distances, query_like_groups
from .grids import MOST_COLUMNS, smoothing_groups
from .kernels import RadialKernel
from .neighbourhoods import MOST_WHOLE, Neighbourhoods, neighbourhoods
from .samples import Samples
from .solving import spread_of

#: By the number of columns: the points in a neighbourhood.
_SIZES = {1: 64, 2: 128, 3: 160, 4: 256}
#: The points in all of a trial's neighbourhoods. Noise shows anywhere, while a bad track is rare.
_NEAR_POINTS, _WIDE_POINTS = 4_000, 16_000
#: Samples are spread evenly if this share of them is left by merging, and then their gaps are all narrow.
_EVEN_SHARE = 0.8
#: A stretch of track is predicted from its ends, which share its errors, and the furthest queries err the most.
#: So groups leave gaps that are wider than a usual query's, by this factor.
_REACH = 2.0
#: Merging may hide this share of the variance. Across a scanned surface it would hide all that there is to fit.
_MOST_LOST = 0.5
#: A neighbourhood can spare a group that is this share of it.
_SPARED_SHARE = 0.25


class Trial(NamedTuple):
    """Neighbourhoods of samples, in which each group is held out in turn.

    Attributes:
        samples: Without repeats, and with 1 / weight as their smoothing.
        members: (c, m): the samples in each neighbourhood.
        groups: (c, m): the members' groups.
        inner: The errors of so many of each one's first members count.
    """

    samples: Samples
    members: np.ndarray
    groups: np.ndarray
    inner: int

    @property
    def is_whole(self) -> bool:
        """Whether one neighbourhood holds all of the samples."""
        return self.inner == len(self.samples.points)

    def in_metric(self, factors: np.ndarray) -> "Trial":
        """The same trial with the columns multiplied."""
        return self._replace(samples=self.samples.in_metric(factors))


def near_trial(samples: Samples, kernel: RadialKernel, smoothing: float) -> Trial:
    """A trial of all the detail that this smoothing leaves. Its groups suit places within a neighbourhood."""
    if smoothing > 0 and _can_merge(samples):
        samples = samples.merged(smoothing_groups(samples.scaled(smoothing), kernel, MOST_WHOLE))
    members, inner = _neighbourhoods(samples, _NEAR_POINTS)
    points = samples.points[members]
    distances = query_distances(points) if len(points) > 1 else None
    return Trial(samples, members, _found_groups(points, distances, 1.0), inner)


def wide_trial(samples: Samples, groups: np.ndarray | None, is_noisy: bool) -> Trial | None:
    """A trial that reaches across the gaps between lines and clusters, or across the given `groups` (k,).

    It is None if it would add nothing to `near_trial`.
    """
    if _can_merge(samples) and (trial := _merged_trial(samples, groups, is_noisy)):
        return trial
    if groups is None:
        return None
    members, inner = _neighbourhoods(samples, _WIDE_POINTS)
    return Trial(samples, members, groups[members], inner)


def _merged_trial(samples: Samples, groups: np.ndarray | None, is_noisy: bool) -> Trial | None:
    """Merges the samples in cells as wide as a query's distance, or wider if a neighbourhood can't spare a group."""
    distances, spread = query_distances(samples.points[None]), spread_of(samples.values)
    side = float(np.median(distances))
    while True:
        standing, cells = group_rows(np.floor((samples.points - samples.points[0]) / side))
        if groups is None and len(standing) > _EVEN_SHARE * len(cells):
            return None
        merged = samples.merged(cells)
        if np.mean(((samples.values - merged.values[cells]) / spread) ** 2) > _MOST_LOST:
            return None
        if not is_noisy:  # the mean of a curved surface lies off it, which would pass for noise
            merged = samples.take(standing)._replace(smoothing=merged.smoothing)
        members, inner = _neighbourhoods(merged, _WIDE_POINTS)
        held = _found_groups(merged.points[members], distances, _REACH) if groups is None else groups[standing[members]]
        if not _can_merge(merged) or np.median(np.mean(held == held[:, :1], axis=1)) <= _SPARED_SHARE:
            return Trial(merged, members, held, inner)
        side *= 2


def query_like_trial(samples: Samples, groups: np.ndarray | None, kernel: RadialKernel, smoothing: float) -> Trial:
    """The trial whose groups best stand for a user's queries."""
    return wide_trial(samples, groups, smoothing > 0) or near_trial(samples, kernel, smoothing)


def _can_merge(samples: Samples) -> bool:
    count, n_inputs = samples.points.shape
    return n_inputs <= MOST_COLUMNS and count > MOST_WHOLE


def _neighbourhoods(samples: Samples, total: int) -> Neighbourhoods:
    total = min(total, 2 * len(samples.points))
    return neighbourhoods(samples.points, _SIZES.get(samples.points.shape[1], MOST_WHOLE), total)


def _found_groups(points: np.ndarray, distances: np.ndarray | None, reach: float) -> np.ndarray:
    """(c, m), for neighbourhoods' points (c, m, n): groups whose gaps are at least `reach` times a query's."""
    if len(points) == 1:  # a large neighbourhood can spare more
        reach *= _REACH
    return query_like_groups(np.concat(points), distances, reach).reshape(points.shape[:2])
