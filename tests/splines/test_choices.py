"""The automatic smoothing, kernel and metric: that they hold between the rows, and leave exact values alone."""

import numpy as np
import pytest
from scipy.interpolate import griddata
from scipy.ndimage import gaussian_filter1d

import polyharm as ph
from polyharm.splines import KERNELS, fit_spline
from polyharm.splines.basis import Basis
from polyharm.splines.held_out import SmoothingPath
from polyharm.splines.samples import Samples
from polyharm.splines.solving import standardised
from polyharm.splines.system import System
from polyharm.splines.trials import Trial

from ..estimators.tasks import Recipe, task_of
from .cases import clusters, rms, survey_lines, waves


def hills(points):
    return np.sin(4 * points[:, 0]) * np.cos(3 * points[:, 1])


def tracks(rng, length):
    """16 straight tracks that cross."""
    starts, ends = rng.random((2, 16, 1, 2))
    return (starts + (ends - starts) * np.linspace(0, 1, length)[:, None]).reshape(-1, 2)


def error_between(model, rng):
    rows = rng.uniform(0.05, 0.95, (1000, 2))
    return rms(model.predict(rows) - hills(rows))


def test_the_path_equals_one_solve_for_each_smoothing(rng):
    points, looseness, groups = rng.random((40, 2)), rng.uniform(0.5, 2, 40), rng.integers(0, 12, (1, 40))
    samples, numpy = Samples(points, standardised(waves(points)), looseness), ph.get_backend("numpy")
    path = SmoothingPath(Trial(samples, np.arange(40)[None], groups, 40), KERNELS["cubic"], 1)
    smoothings = np.array([0, 1e-3, 1.0])
    for smoothing, squares in zip(smoothings, path.squared_errors(groups, smoothings), strict=True):
        system = System(Basis(points[None], KERNELS["cubic"], 1, numpy), smoothing * looseness[None, :, None])
        residuals, _ = system.leave_groups_out(system.solve(samples.values[None]).radial, groups)
        assert squares == pytest.approx(np.sum(residuals**2, axis=-1) / looseness, rel=1e-4)


@pytest.mark.parametrize(
    "layout",
    [
        lambda rng: rng.random((200, 2)),
        lambda rng: np.indices((15, 15)).reshape(2, -1).T / 14,
        lambda rng: survey_lines(rng, 400),
        lambda rng: tracks(rng, 80),
        lambda rng: clusters(rng, 1200),
        lambda rng: rng.random((200, 6)),
    ],
)
def test_exact_values_get_no_smoothing(layout, rng):
    points = layout(rng)
    assert ph.PolyharmonicSpline().fit(points, hills(points)).smoothing_ == 0


def test_a_scanned_surface_is_not_smoothed_away(rng):
    directions = rng.standard_normal((500, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = np.concat([radius * directions for radius in (1, 1.01, 0.99)])
    values = np.repeat([0, 0.01, -0.01], 500) + 1e-3 * rng.standard_normal(1500)
    assert ph.PolyharmonicSpline().fit(points, values).score(points, values) > 0.9


def test_stations_that_are_read_again_close_by_make_no_spikes(rng):
    points = rng.random((300, 2))
    points = np.r_[points, points[:30] + 5e-5 * rng.standard_normal((30, 2))]
    model = ph.PolyharmonicSpline().fit(points, hills(points) + 0.1 * rng.standard_normal(330))
    assert error_between(model, rng) < 0.05


@pytest.mark.parametrize("count", [120, 600])
def test_stations_that_are_listed_three_times_are_smoothed_as_if_listed_once(count, rng):
    sites = rng.random((count, 2))
    values = hills(sites) + 0.3 * rng.standard_normal(count)
    copies = np.repeat(sites, 3, axis=0) + 1e-8 * rng.standard_normal((3 * count, 2))
    once, thrice = ph.PolyharmonicSpline().fit(sites, values), ph.PolyharmonicSpline().fit(copies, values.repeat(3))
    assert error_between(thrice, rng) < 1.3 * error_between(once, rng)
    assert thrice.held_out_error_ == pytest.approx(0.3, rel=0.4)


@pytest.mark.parametrize("groups", [None, np.repeat(list("abcdefghijklmnop"), 100)])
def test_two_tracks_with_a_wrong_level_do_no_more_harm_than_to_triangles(groups):
    rng = np.random.default_rng(0)
    points, rows = tracks(rng, 100), rng.random((1000, 2))
    values = hills(points) + np.repeat([0.8, -0.8] + 14 * [0], 100) + 0.003 * rng.standard_normal(1600)
    peer_errors = griddata(points, values, rows) - hills(rows)
    inside = np.isfinite(peer_errors)
    errors = ph.PolyharmonicSpline().fit(points, values, groups=groups).predict(rows) - hills(rows)
    assert rms(errors[inside]) < 1.2 * rms(peer_errors[inside])
    assert np.abs(errors[inside]).max() < 1.5 * 0.8


def test_one_wild_station_does_not_blur_the_rest(rng):
    points, rows = rng.random((2, 900, 2))
    model = ph.PolyharmonicSpline().fit(points, hills(points) + 20 * (np.arange(900) == 0))
    errors = np.abs(model.predict(rows) - hills(rows))
    assert errors.max() < 20
    assert np.median(errors) < 0.01


def test_the_kernel_is_chosen_for_the_places_between_lines(rng):
    along, line = np.tile(np.linspace(0, 1, 150), 8), np.arange(8).repeat(150)
    points = np.c_[line / 7 + 0.006 * np.sin(25 * along + 2 * line), along]
    values = hills(points) + gaussian_filter1d(0.2 * rng.standard_normal(1200), 2)
    usual, chosen = (
        ph.PolyharmonicSpline(kernel=kernel).fit(points, values) for kernel in ("thin_plate_spline", "auto")
    )
    assert error_between(chosen, rng) < 1.2 * error_between(usual, rng)


def test_the_metric_suits_the_places_between_a_grid_s_nodes(rng):
    points, rows = np.indices((4, 4, 4, 4)).reshape(4, -1).T / 3, rng.random((500, 4))
    values, truth = (np.sin(3 * at[:, 0]) + at[:, 1] ** 2 + at[:, 2] * np.exp(at[:, 3]) for at in (points, rows))
    spline, *_ = fit_spline(points, values[:, None], kernel="auto", metric="auto", smoothing="auto", backend="numpy")
    assert rms(spline(rows)[:, 0] - truth) < 0.1 * truth.std()


@pytest.mark.parametrize("smoothing", ["auto", 0.05])
@pytest.mark.parametrize("layout", [lambda rng: rng.random((400, 2)), lambda rng: survey_lines(rng, 1500)])
def test_the_held_out_error_is_in_each_output_s_units(layout, smoothing, rng):
    points = layout(rng)
    values = (hills(points)[:, None] + 0.2 * rng.standard_normal((len(points), 2))) * [1, 50]
    assert ph.PolyharmonicSpline(smoothing).fit(points, values).held_out_error_ == pytest.approx([0.2, 10], rel=0.2)


@pytest.mark.parametrize("smoothing", ["auto", 0.05])
def test_the_held_out_error_sees_what_a_group_shares(smoothing, backend, rng, tmp_path):
    points, groups = survey_lines(rng, 240, lines=8), np.arange(240) % 8
    values, weights = 1j * (-1.0) ** groups, np.arange(240) > 0
    model = ph.PolyharmonicSpline(smoothing, backend=backend).fit(points, values, weights, groups=groups)
    assert model.held_out_error_ > 1.5
    ph.save(model, tmp_path / "spline")
    assert ph.load(tmp_path / "spline").held_out_error_ == model.held_out_error_


@pytest.mark.parametrize("groups", [[1, 2], 20 * ["one"], [None, *range(19)]])
def test_bad_groups_are_named(groups, rng):
    with pytest.raises(ValueError, match="groups has"):
        ph.PolyharmonicSpline().fit(rng.random((20, 2)), rng.random(20), groups=groups)


def test_a_warp_through_landmarks_on_a_line_is_refused():
    landmarks = np.array([[10.0, 20], [60, 45], [110, 70], [190, 110]])
    moved = landmarks + np.array([3, -2])
    with pytest.raises(ValueError, match="lie on a line"):
        ph.PolyharmonicSpline().fit(landmarks, moved)
    assert ph.PolyharmonicSpline(degree=1).fit(landmarks, moved).predict(landmarks) == pytest.approx(moved)


def test_noise_that_twins_share_is_smoothed_in_many_columns_too():
    task = task_of(Recipe(536, 4, layout="twins", noise=1.0, signal=0.0, same_units=True, seed=3626764237))
    assert ph.PolyharmonicSpline().fit(task.X, task.y).smoothing_ > 0
