"""Patches: that they follow the exact spline wherever the points lie, and what is chosen from the data."""

import pickle
from itertools import pairwise

import numpy as np
import pytest

import polyharm as ph
from polyharm.splines import PatchSpline, fit_exact, fit_spline, held_out_error, spline_from

from .cases import ask, clusters, differences, rms, survey_lines, waves, with_hole

COUNT = 2200
LAYOUTS = {
    "uniform": lambda rng: rng.random((COUNT, 2)),
    "grid": lambda rng: np.indices((47, 47)).reshape(2, -1).T / 46,
    "clusters": lambda rng: clusters(rng, COUNT),
    "lines": lambda rng: survey_lines(rng, COUNT),
    "straight lines": lambda rng: np.c_[rng.random(COUNT), np.arange(COUNT) % 5 / 4],
    "hole": lambda rng: with_hole(rng, COUNT),
    "outliers": lambda rng: np.r_[rng.random((COUNT, 2)), [[3e3, -1e3], [-50, 0.5]]],
    "repeats": lambda rng: np.tile(rng.random((COUNT, 2)), (3, 1)),
    "1-D": lambda rng: rng.random((COUNT, 1)),
    "3-D": lambda rng: rng.random((COUNT, 3)),
    "4-D": lambda rng: rng.random((COUNT, 4)),
}


def patches(points, values, backend="numpy", **settings):
    spline, *_ = fit_spline(points, values, backend=backend, patches_above=0, **settings)
    assert isinstance(spline, PatchSpline)
    return spline


@pytest.mark.parametrize("layout", LAYOUTS)
def test_patches_interpolate_and_are_as_good_as_the_exact_spline(layout, rng):
    points = LAYOUTS[layout](rng)
    values, rows = waves(points.clip(0, 1)), rng.random((2000, points.shape[1]))
    spline, exact = patches(points, values), fit_exact(points, values, backend="numpy")
    assert np.abs(spline(points) - values).max() < 1e-5
    assert rms(spline(rows) - waves(rows)) < 1.3 * rms(exact(rows) - waves(rows))
    ratios = spline.variance(rows[:200]) / exact.variance(rows[:200])
    assert ratios.min() > 0.9
    assert np.median(ratios) < 1.2


@pytest.mark.parametrize("layout", ["uniform", "lines", "outliers", "3-D"])
def test_a_plane_goes_on_outside_the_data(layout, rng):
    points = LAYOUTS[layout](rng)
    slope, rows = np.arange(1.0, points.shape[1] + 1)[:, None], rng.uniform(-30, 30, (300, points.shape[1]))
    assert patches(points, points @ slope)(rows) == pytest.approx(rows @ slope, abs=1e-5)


def test_outside_the_data_patches_follow_the_exact_spline(rng):
    points, angles = rng.random((COUNT, 2)), np.linspace(0, 6.3, 200)
    spline, exact = patches(points, waves(points)), fit_exact(points, waves(points), backend="numpy")
    # Further out, the exact spline's own trend rests on the finest detail at the data's edge.
    for radius, share in [(0.8, 0.05), (2, 0.3), (20, 0.6)]:
        rows = 0.5 + radius * np.c_[np.cos(angles), np.sin(angles)]
        assert rms(spline(rows) - exact(rows)) < share * rms(exact(rows))


@pytest.mark.parametrize("kernel", ["thin_plate_spline", "quintic"])
def test_patches_pass_through_a_point_that_is_too_far_for_an_exact_spline(kernel, rng):
    points = np.r_[rng.random((COUNT, 2)), [[1e7, -3e6]]]
    values = waves(points.clip(0, 1))
    spline = patches(points, values, kernel=kernel)
    assert np.abs(spline(points) - values)[:-1].max() < 1e-6
    assert np.isfinite(spline.deviation(np.r_[points[-3:], points[-1:] / 100])).all()
    if kernel != "quintic":  # whose quadratic tail is beyond float64 there
        assert spline(points[-1:]) == pytest.approx(values[-1:], abs=1e-5)


def test_values_and_slopes_are_continuous(rng):
    points = clusters(rng, COUNT)
    spline = patches(points, waves(points) + 0.01 * rng.standard_normal((COUNT, 2)), kernel="cubic")
    along = np.linspace(-0.5, 1.5, 50_001)
    rows = np.c_[along, 0.3 + 0.4 * along]
    # A jump anywhere on the line would stay in the difference between a quantity and the integral of its slope.
    results = [spline(rows), spline.jacobian(rows), spline.hessian(rows)]
    for quantity, derivative in pairwise(results):
        slope = derivative @ (rows[1] - rows[0])
        assert np.abs(np.diff(quantity, axis=0) - (slope[1:] + slope[:-1]) / 2).max() < 1e-4 * np.ptp(quantity)


@pytest.mark.parametrize("smoothing", [0, 1e-5])
def test_slopes_off_a_scanned_surface_have_no_seams(smoothing, rng):
    directions = rng.standard_normal((2000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points, values = np.concat([radius * directions[:800] for radius in (0.99, 1, 1.01)]), np.repeat([-1, 0, 1], 800)
    rows = directions * rng.uniform(0.4, 1.5, (2000, 1))
    spline = patches(points, 0.01 * values[:, None], smoothing=smoothing)
    expected = fit_exact(points, 0.01 * values[:, None], smoothing=smoothing, backend="numpy").jacobian(rows)
    assert np.abs(spline.jacobian(rows) - expected).max() < 0.3
    assert np.array_equal(spline_from(spline.record(), spline.backend)(rows), spline(rows))


@pytest.mark.parametrize("shape", [(300, 2), (400, 3)])
def test_every_backend_gives_the_same_patches(shape, backend, rng, monkeypatch):
    monkeypatch.setattr("polyharm.splines.fitting._FEW_POINTS", 100)
    monkeypatch.setattr("polyharm.splines.coarse._POINTS", 50)
    points, rows = rng.random(shape), rng.uniform(-0.2, 1.2, (20, shape[1]))
    settings = {"kernel": "cubic", "metric": [1, 2, 1][: shape[1]]}
    expected, spline = patches(points, waves(points), **settings), patches(points, waves(points), backend, **settings)
    monkeypatch.setattr(backend, "chunk_elements", 2**6)  # several slabs, and tiles that are cut
    for method in ("__call__", "jacobian", "hessian"):
        assert ask(spline, method, rows) == pytest.approx(ask(expected, method, rows), abs=1e-6)
    monkeypatch.undo()
    assert ask(spline, "deviation", rows) == pytest.approx(ask(expected, "deviation", rows), rel=1e-3)
    assert ask(spline, "jacobian", rows) == pytest.approx(differences(spline, "__call__", rows), abs=1e-5)


@pytest.mark.parametrize("smoothing", [1e-5, 1e-2, 10])
def test_smoothing_and_weights_mean_what_they_do_for_the_exact_spline(smoothing, rng):
    points, rows, weights = rng.random((3000, 2)), rng.random((1000, 2)), 10 ** rng.uniform(-2, 1, 3000)
    values = waves(points) + 0.1 * rng.standard_normal((3000, 2))
    spline, *_ = fit_spline(points, values, smoothing=smoothing, weights=weights, backend="numpy", patches_above=0)
    exact = fit_exact(points, values, smoothing=smoothing / weights, backend="numpy")
    assert rms(spline(rows) - exact(rows)) < 0.15 * rms(exact(rows) - waves(rows))


def test_merging_keeps_a_grid_s_opposite_faces_apart():
    points = np.indices((49, 49)).reshape(2, -1).T / 48
    spline, *_ = fit_spline(points, points, smoothing=1e-6, backend="numpy", patches_above=0)
    assert len(spline.samples.points) == len(points)


def test_automatic_smoothing_averages_over_far_more_than_a_patch(rng):
    points, rows = rng.random((40_000, 2)), rng.random((2000, 2))
    values = waves(points) + 0.5 * rng.standard_normal((40_000, 2))
    fitted = fit_spline(points, values, smoothing="auto", backend="numpy")
    spline = fitted.spline
    assert rms(spline(rows) - waves(rows)) < 0.5 / np.sqrt(400)
    assert spline.deviation(rows) == pytest.approx(0.5, rel=0.05)
    assert held_out_error(*fitted) == pytest.approx(0.5, rel=0.04)


@pytest.mark.parametrize("layout", ["lines", "hole", "clusters"])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_deviation_is_honest_in_gaps_and_grows_outside(layout, noise, rng):
    points, rows = LAYOUTS[layout](rng), rng.random((2000, 2))
    values, new = (waves(2 * at) + noise * rng.standard_normal((len(at), 2)) for at in (points, rows))
    spline, *_ = fit_spline(points, values, smoothing="auto" if noise else 0, backend="numpy", patches_above=0)
    errors, deviations = spline(rows) - new, spline.deviation(rows)
    assert np.mean(np.abs(errors) < 1.645 * deviations) > 0.8
    assert rms(deviations) < (4 if noise else 8) * rms(errors)  # the waves are far smoother than the kernel supposes
    outwards = np.c_[[1.1, 1.5, 3, 10, 1e3], np.full(5, 0.5)]
    assert np.all(np.diff(spline.deviation(outwards), axis=0) > 0)


def test_a_richer_tail_is_taken_only_where_it_helps_and_is_allowed(rng):
    points = rng.random((COUNT, 2))
    assert patches(points, waves(points)).groups[0].degree == 3
    assert patches(points, waves(points), degree=1).groups[0].degree == 1
    assert patches(points, rng.standard_normal((COUNT, 1))).groups[0].degree == 1


def test_a_record_gives_the_same_patches_and_a_broken_one_is_refused(rng):
    points, rows, numpy = rng.random((COUNT, 2)), rng.random((50, 2)), ph.get_backend("numpy")
    spline = patches(points, waves(points))
    record = spline.record()
    for copy in (spline_from(record, numpy), pickle.loads(pickle.dumps(spline))):
        assert np.array_equal(copy(rows), spline(rows))
    group, *others = record["groups"]
    broken_records = {
        "members": record | {"groups": [group | {"members": group["members"] + 9999}, *others]},
        "radial": record | {"groups": [group | {"radial": group["radial"][:, 1:]}, *others]},
        "tree": record | {"target": 0 * record["target"]},
        "patches": record | {"groups": others},
    }
    for name, broken in broken_records.items():
        with pytest.raises(ValueError, match=name):
            spline_from(broken, numpy)
