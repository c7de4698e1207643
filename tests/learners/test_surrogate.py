"""The regressor's default fit on simulators: accuracy, noise, intervals, gradients and curves."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polyharm as ph
from polyharm.learners.spline import search
from polyharm.selection import selector
from polyharm.splines import PatchSpline
from polyharm.splines.tuning import Setting
from polyharm.terms.terms import SplineTerm
from polyharm.testing import assert_close

from ..cases import seeds
from .simulator import HIGH, LOW, NEW, X, coverage, design, error, fit, gradients_of, simulate, y


@pytest.fixture(scope="module")
def model():
    return fit(X, y)


def test_a_smooth_simulator_is_met_closely_and_its_runs_exactly(model):
    assert error(model.predict(NEW), simulate(NEW)) < 5e-3
    assert error(model.predict(X), y) < 1e-4
    assert error(model.jacobian(NEW) * (HIGH - LOW), gradients_of(NEW) * (HIGH - LOW)) < 0.1


def test_the_deviation_vanishes_at_the_runs_covers_between_them_and_grows_outside():
    model = fit(X[:40], y[:40])
    at_runs, between, outside = (
        np.median(model.predict(rows, return_std=True)[1]) for rows in (X[:40], NEW, np.add(NEW, [0, 1500, 0]))
    )
    assert 10 * at_runs < between < outside / 30
    assert 0.8 < coverage(model, NEW, simulate(NEW)) < 0.99


def test_noise_is_found_and_smoothed_away(rng):
    rows, noise = design(300), 0.2 * y.std()
    model = fit(rows, simulate(rows) + noise * rng.standard_normal(300))
    assert error(model.predict(rows), simulate(rows)) < 0.12
    assert np.median(model.predict(rows, return_std=True)[1]) == pytest.approx(noise, rel=0.3)
    assert 0.84 < coverage(model, NEW, simulate(NEW) + noise * rng.standard_normal(500)) < 0.97


def test_converged_cascades_beat_the_spline_on_a_curved_front(rng, monkeypatch):
    monkeypatch.setattr(selector, "_PRICE_OF_EXACTNESS", 2.0)  # at the usual price, chance decides on this task

    def front(rows):
        return np.tanh(20 * (rows[:, 0] - 0.2 - np.sin(2 * rows[:, 1] * rows[:, 2]) / 2))

    rows, new = rng.random((400, 3)), rng.random((500, 3))
    model, spline = fit(rows, front(rows)), ph.PolyharmonicSpline(kernel="auto", metric="auto").fit(rows, front(rows))
    assert sum(weight for name, weight in model.settings_["blend"].items() if name.startswith("converged")) > 0.5
    assert error(model.predict(new), front(new)) < 0.3 * error(spline.predict(new), front(new))
    assert error(model.predict(rows), front(rows)) < 1e-4
    assert sum(isinstance(term, SplineTerm) for term in model.predictor_.terms) == 1


def test_a_trend_carries_on_beyond_the_data(rng):
    rows = rng.uniform(0, 10, (60, 1))
    model = fit(rows, 5 * rows[:, 0] + np.sin(3 * rows[:, 0]))
    assert model.predict([[-30.0], [50.0]]) == pytest.approx([-150, 250], rel=0.1)


@pytest.mark.parametrize("n_runs", [1, 2, 3, 5, 8])
def test_very_few_runs_give_a_model_with_intervals(n_runs):
    mean, deviation = fit(X[:n_runs], y[:n_runs]).predict(NEW, return_std=True)
    assert np.abs(mean - y.mean()).max() < 30 * y.std()
    assert (deviation > 0).all()


def test_repeated_runs_and_groups_do_not_flatter_the_intervals(rng):
    rows, new = rng.standard_normal((60, 2)), rng.standard_normal((500, 2))
    targets, truth = (np.sin(points[:, 0]) + 0.3 * rng.standard_normal(len(points)) for points in (rows, new))
    assert coverage(fit(np.tile(rows, (3, 1)), np.tile(targets, 3)), new, truth) > 0.8
    jittered = np.tile(rows, (3, 1)) + 1e-4 * rng.standard_normal((180, 2))
    assert coverage(fit(jittered, np.tile(targets, 3), groups=np.arange(180) % 60), new, truth) > 0.8


def test_a_users_validation_rows_calibrate_and_are_not_learned():
    model = fit(X, y, validation=(NEW[:50], simulate(NEW[:50]) + 100))
    assert error(model.predict(NEW[:50]), simulate(NEW[:50])) < 0.05
    assert np.median(model.predict(NEW[50:], return_std=True)[1]) > 30


def test_each_of_a_few_targets_has_its_own_geometry():
    def targets(rows):
        return np.stack([simulate(rows), 1e-6 * np.sin(3 * rows[:, 2])], axis=1)

    predicted, truth = fit(X, targets(X)).predict(NEW), targets(NEW)
    assert error(predicted[:, 0], truth[:, 0]) < 0.01
    assert error(predicted[:, 1], truth[:, 1]) < 1e-4


def test_many_scattered_rows_get_patches(rng):
    def height(points):
        return np.sin(40 * points[:, 0]) * np.cos(50 * points[:, 1])

    rows, new = rng.random((12_000, 2)), rng.random((5000, 2))
    model = fit(rows, height(rows) + 0.01 * rng.standard_normal(len(rows)), options={"effort": 0.1})
    assert isinstance(model.predictor_.terms[0].function, PatchSpline)
    assert error(model.predict(new), height(new)) < 0.03
    assert 0.84 < coverage(model, new, height(new) + 0.01 * rng.standard_normal(len(new))) < 0.97


def test_intervals_hold_between_survey_lines(rng):
    waves, phases = rng.standard_normal((2, 30)) * rng.uniform(1, 25, 30), rng.uniform(0, 7, 30)

    def height(points):
        return np.sin(points @ waves + phases) @ (1 / np.linalg.norm(waves, axis=0))

    rows, new = np.c_[rng.random(500), np.arange(500) % 6 / 5], rng.random((500, 2))
    assert coverage(fit(rows, height(rows) + 1e-3 * rng.standard_normal(500)), new, height(new)) > 0.75


def test_a_surrogate_works_on_every_backend_and_survives_a_file(backend, tmp_path):
    rows, targets, slopes = (backend.asarray(array[:24], "float64") for array in (X, y, gradients_of(X)))
    model = fit(rows, targets, gradients=slopes, options={"effort": 0.01})
    new = backend.asarray(NEW[:20], "float64")
    results = [*model.predict(new, return_std=True), model.jacobian(new), model.hessian(new)]
    assert all(map(backend.owns, results))
    assert error(backend.to_host(results[0]), simulate(NEW[:20])) < 0.3
    ph.save(model, tmp_path / "model")
    for copy in (ph.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model.to("numpy")):
        mean, deviation = copy.predict(NEW[:20], return_std=True)
        assert_close(mean, results[0], 1e-3)  # a nearly singular system magnifies another backend's rounding
        assert_close(deviation, results[1], 1e-2)


def test_a_plane_is_met_exactly_and_needs_no_cascade():
    model = fit(X, 3 * X[:, 1])
    assert_close(model.predict(NEW), 3 * NEW[:, 1], 1e-8)
    assert not hasattr(model, "cascade_")


@settings(max_examples=8)
@given(seed=seeds, kind=st.integers(0, 3), projection=st.sampled_from([None, 2]))
def test_hessians_match_finite_differences_in_the_users_units(seed, kind, projection):
    noise = np.random.default_rng(seed).standard_normal(60)
    options = {"scaling": "ramps", "projection": projection, "dtype": "float64", "max_epochs": 2, "n_points": 9}
    model, targets = [
        (ph.CascadeRegressor(effort=0.05), y[:60] + 30 * noise),
        (ph.CascadeRegressor(**options), np.c_[y[:60], noise]),
        (ph.CascadeClassifier(**options), np.digitize(noise, [-0.5, 0.5])),
        (ph.CascadeRegressor(effort=0.05), np.outer(y[:60], np.arange(9)) + np.outer(X[:60, 2], np.ones(9))),
    ][kind]
    model.set_params(random_state=seed).fit(X[:60], targets)
    rows, units = NEW[:5], HIGH - LOW
    differences = [(model.jacobian(rows + step) - model.jacobian(rows - step)) / 2e-5 for step in 1e-5 * np.diag(units)]
    assert_close(model.hessian(rows) * units[:, None] * units, np.stack(differences, -1) * units[:, None], 2e-3)


@pytest.mark.parametrize(
    ("function", "n_levels", "most_error"),
    [
        (lambda u, v: np.abs(u - 0.37) + u * np.exp(v), 15, 0.01),
        (lambda u, v: np.cos(13 * u) + (3 * v - 4 * u**2) ** 2, 10, 0.1),
    ],
)
def test_a_grid_of_runs_is_right_and_honest_between_its_levels(rng, function, n_levels, most_error):
    grid, new = np.stack(np.meshgrid(*[np.linspace(0, 1, n_levels)] * 2), axis=-1).reshape(-1, 2), rng.random((300, 2))
    model = fit(grid, function(*grid.T))
    assert error(model.predict(new), function(*new.T)) < most_error
    assert coverage(model, new, function(*new.T)) > 0.75


def test_rows_that_take_few_values_and_weights_of_any_size_fit(rng):
    bits = rng.integers(0, 2, (200, 3)).astype(float)
    parity = bits.sum(axis=1) % 2
    assert error(fit(bits, parity, options={"effort": 0.1}).predict(bits), parity) < 0.05
    weights = np.where(np.arange(100) < 50, 1e200, 1e-200)
    assert error(fit(X, y, weights, options={"effort": 0.1}).predict(NEW), simulate(NEW)) < 0.1


def test_a_setting_that_float64_cannot_solve_on_all_points_gets_more_smoothing(monkeypatch, rng):
    def too_fine_for_near_copies(data, start, *_):
        return Setting(start.kernel, 0, replace(start.geometry, log_metric=np.array([-10.0, 8.0])), 0.0)

    monkeypatch.setattr(search.Reference, "agrees_with", lambda *_: True)
    monkeypatch.setattr(search, "best_setting", too_fine_for_near_copies)
    rows = np.c_[rng.random(300), rng.integers(12, size=300)]
    model = fit(rows, np.sin(rows[:, 1]), options={"effort": 0.05})
    predicted, deviations = model.predict(rows, return_std=True)
    assert error(predicted, np.sin(rows[:, 1])) < 0.01
    assert np.isfinite(deviations).all()


def test_intervals_hold_where_only_rounding_limits_the_spline(rng):
    rows = rng.uniform(-1, 1, (2400, 4))
    values = np.sin(rows @ [2.5, 1.2, -1.7, 2.2] + 1) + 3 * (rows[:, 1] + 1.1) ** 1.5
    model = fit(rows[:1200], values[:1200], options={"effort": 0.2, "learners": "spline"})
    assert coverage(model, rows[1200:], values[1200:]) > 0.87


def test_each_output_s_cascades_differentiate_only_that_output(monkeypatch, rng):
    """Or the work would grow with the cube of the number of outputs."""
    widths, jacobian = [], SplineTerm.jacobian
    monkeypatch.setattr(SplineTerm, "jacobian", lambda term, *a: widths.append(term.n_outputs) or jacobian(term, *a))
    rows = rng.random((250, 2))
    fit(rows, np.abs(rows - rows[:, ::-1] ** 2) ** 0.6, options={"effort": 0.3})
    assert widths == [1, 1]


@pytest.mark.parametrize(("n_gaps", "shift"), [(3, 0), (12, 5)])
def test_a_few_gaps_cause_no_swings_and_are_learned_if_they_mean_something(rng, n_gaps, shift):
    has_gap = (np.arange(700) < n_gaps) | (np.arange(700) >= 200)
    for rows in rng.uniform(-1, 1, (6, 700, 2)):
        values = np.sin(2 * rows[:, 0] + rows[:, 1]) + 0.05 * rng.standard_normal(700) + shift * has_gap
        rows[has_gap, 0] = np.nan
        model = fit(rows[:200], values[:200], options={"effort": 0.2, "learners": "spline"})
        errors = np.abs(model.predict(rows[200:]) - values[200:])
        assert np.median(errors) < 2 if shift else errors.max() < 2.2
