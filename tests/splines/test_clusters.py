"""The groups that are held out together."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from polyharm.splines.clusters import query_like_groups

from .cases import survey_lines


def sweeps(rng, settings, columns, steps):
    """A crossed design, or upright drill holes."""
    return np.array([[*setting, t] for setting in rng.random((settings, columns)) for t in np.linspace(0, 1, steps)])


@pytest.mark.parametrize("shape", [(30, 2), (500, 2), (300, 6), (400, 40)])
def test_scattered_points_are_held_out_singly(shape, rng):
    for points in (rng.random(shape), qmc.LatinHypercube(shape[1], seed=0).random(shape[0])):
        assert query_like_groups(points).max() + 1 > 0.99 * shape[0]


@pytest.mark.parametrize("columns", [2, 30])
@pytest.mark.parametrize("repeated", [10, 200])
def test_twins_stay_together(columns, repeated, rng):
    sites, site_of_row = rng.random((200, columns)), np.r_[0:200, 0:repeated, 0:repeated]
    points = sites[site_of_row] + 1e-6 * rng.integers(0, 2, (len(site_of_row), columns))
    groups = query_like_groups(points)
    assert np.array_equal(groups, groups[site_of_row])
    assert groups.max() + 1 > 195


@pytest.mark.parametrize("layout", ["lines", "holes", "sweeps"])
def test_a_held_out_row_is_as_far_from_the_others_as_a_query(layout, rng):
    points = {"lines": survey_lines(rng, 1500), "holes": sweeps(rng, 30, 2, 50), "sweeps": sweeps(rng, 12, 3, 25)}
    points = points[layout]
    groups = query_like_groups(points)
    held_out = np.where(groups[:, None] == groups, np.inf, cdist(points, points)).min(axis=1)
    queries = cdist(rng.random((500, points.shape[1])), points).min(axis=1)
    assert 0.5 < np.median(held_out) / np.median(queries) < 1.6
    assert groups.max() + 1 >= 10

    order = rng.permutation(len(points))
    assert np.array_equal(query_like_groups(points[order]), groups[order])


def test_two_far_areas_leave_enough_groups(rng):
    groups = query_like_groups(np.r_[rng.random((200, 2)), 50 + rng.random((200, 2))])
    assert np.bincount(groups).max() <= 80
