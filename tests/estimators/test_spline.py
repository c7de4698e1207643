import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

import polyharm as ph
from polyharm.testing import assert_close

from ..cases import regression
from ..scripts import percentages, run

X, Y = regression(300, 2, 2)
QUERIES, TRUTH = regression(200, 2, 2, seed=3)


def test_it_interpolates_on_every_backend(backend):
    rows = backend.asarray(X, "float64")
    model = ph.PolyharmonicSpline().fit(rows, backend.asarray(Y, "float64"))
    mean, deviation = model.predict(rows, return_std=True)
    assert backend.owns(mean)
    assert_close(mean, Y, 1e-6)
    assert backend.to_host(deviation).max() < 1e-3


@pytest.mark.parametrize("kernel", ["linear", "thin_plate_spline", "cubic", "quintic"])
@pytest.mark.parametrize("smoothing", [0.0, 500.0])
def test_it_agrees_with_scipy_in_any_units(kernel, smoothing, rng):
    rows, queries, weights = 100 * X + 1e6, 150 * QUERIES + 1e6, rng.uniform(0.1, 9, len(X))
    expected = RBFInterpolator(rows * [1, 2], Y, smoothing=smoothing / weights, kernel=kernel)(queries * [1, 2])
    model = ph.PolyharmonicSpline(smoothing, kernel, metric=[1, 2]).fit(rows, Y, sample_weight=weights)
    assert np.abs(model.predict(queries) - expected).max() < 1e-6 * Y.std()


@pytest.mark.parametrize("smoothing", [0, 1e3])
def test_a_plane_is_reproduced_beyond_the_data(smoothing):
    model = ph.PolyharmonicSpline(smoothing).fit(X, X @ [2, -1])
    assert model.predict([[100, 5]]) == pytest.approx(195)
    assert_close(model.jacobian(QUERIES), np.tile([2.0, -1], (len(QUERIES), 1)), 1e-9)
    assert np.abs(model.hessian(QUERIES)).max() < 1e-8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [np.indices((20, 20)).reshape(2, -1).T * [0.05, 50], np.r_[100 * X, [[1e5, 1e5]]]])
def test_it_interpolates_on_unequal_axes_and_with_a_stray_site(rows):
    values = np.sin(rows[:, 0] * 4 / rows[:-1, 0].max())
    assert np.abs(ph.PolyharmonicSpline().fit(rows, values).predict(rows) - values).max() < 1e-5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", ["thin_plate_spline", "quintic"])
@pytest.mark.parametrize("count", [1, 2, 30])
def test_points_that_do_not_fix_the_tail_still_work(kernel, count):
    along = np.linspace(0, 1, count)
    model = ph.PolyharmonicSpline(kernel=kernel).fit(np.c_[along, 2 * along], np.sin(along))
    assert model.predict(np.c_[along, 2 * along]) == pytest.approx(np.sin(along), abs=1e-7)
    across, deviations = model.predict([[0.5, 1], [0.5 + 0.2, 1 - 0.1]], return_std=True)
    assert across[1] == pytest.approx(across[0], abs=0.05)
    assert count == 1 or deviations[1] > deviations[0]


def test_repeated_points_give_their_weighted_mean():
    rows, values = np.r_[X, X[:1]], np.r_[Y[:, 0], Y[:1, 0] + 1]
    model = ph.PolyharmonicSpline().fit(rows, values, sample_weight=np.r_[np.ones(len(X)), 3])
    assert model.predict(X[:1]) == pytest.approx(Y[0, 0] + 0.75)


def test_points_too_close_for_float64_give_their_mean_and_a_warning():
    rows, values = np.r_[X, X[:1] + 1e-14], np.r_[Y[:, 0], Y[:1, 0] + 1]
    with pytest.warns(UserWarning, match=f"misses by up to {0.5 / values.std():.2g} times"):
        model = ph.PolyharmonicSpline().fit(rows, values)
    assert model.predict(X) == pytest.approx(np.r_[Y[0, 0] + 0.5, Y[1:, 0]], abs=1e-3)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_complex_values(backend, shape, tmp_path):
    values = (Y @ [1, 1j]).reshape(shape)
    ph.save(ph.PolyharmonicSpline(0.01, backend=backend).fit(X, values), tmp_path / "spline")
    model, parts = ph.load(tmp_path / "spline", backend=backend), ph.PolyharmonicSpline(0.01).fit(X, Y)
    mean, deviation = model.predict(QUERIES, return_std=True)
    assert mean == pytest.approx(RBFInterpolator(X, values, smoothing=0.01)(QUERIES))
    assert deviation.ravel() == pytest.approx(np.hypot(*parts.predict(QUERIES, return_std=True)[1].T))
    assert model.jacobian(QUERIES).reshape(-1, 2) == pytest.approx([1, 1j] @ parts.jacobian(QUERIES))
    truth = (TRUTH @ [1, 1j]).reshape(shape)
    assert model.score(QUERIES, truth) == pytest.approx(1 - np.mean(np.abs(mean - truth) ** 2) / truth.var())


def test_many_points_on_a_line(rng):
    line = rng.random((1500, 1))
    assert_close(
        ph.PolyharmonicSpline().fit(line, np.sin(9 * line)).predict(line[:99] + 1e-4),
        np.sin(9 * line[:99] + 9e-4),
        1e-4,
    )


def test_leave_one_out_finds_the_noise(rng):
    noisy, new = (truth[:, 0] + 0.2 * rng.standard_normal(len(truth)) for truth in (Y, TRUTH))
    model = ph.PolyharmonicSpline().fit(X, noisy)
    assert 1 - model.score(QUERIES, TRUTH[:, 0]) < 0.5 * (
        1 - ph.PolyharmonicSpline(0).fit(X, noisy).score(QUERIES, TRUTH[:, 0])
    )
    mean, deviation = model.predict(QUERIES, return_std=True)
    assert np.mean(np.abs(mean - new) < 1.645 * deviation) == pytest.approx(0.9, abs=0.06)
    assert (np.diff(model.predict([[0, 0], [5, 0], [50, 0], [5e3, 0]], return_std=True)[1]) > 0).all()


def test_the_metric_and_the_kernel_are_learned(backend, rng):
    rows, queries = rng.random((2, 120, 3))
    values, truth = (np.sin(9 * at[:, 0]) * np.cos(at[:, 1]) for at in (rows, queries))
    units = np.array([1e-3, 1e4, 1])
    model = ph.PolyharmonicSpline(kernel="auto", metric="auto", backend=backend).fit(rows * units, values)
    first, second, unused = model.metric_ * units
    assert first > 3 * second > 30 * unused
    assert model.kernel_ == "quintic"
    assert np.abs(model.predict(queries * units) - truth).max() < 0.02


def test_a_rough_function_gets_a_rough_kernel(rng):
    rows = np.sort(rng.random((300, 1)), axis=0)
    walk = np.cumsum(np.sqrt(np.diff(rows[:, 0], prepend=0)) * rng.standard_normal(300))
    assert ph.PolyharmonicSpline(0, "auto").fit(rows, walk).kernel_ == "linear"


def test_a_stray_site_does_not_sway_the_smoothing(rng):
    noisy = Y[:, 0] + 0.1 * rng.standard_normal(len(Y))
    usual = ph.PolyharmonicSpline().fit(X, noisy).smoothing_
    assert 0.7 < ph.PolyharmonicSpline().fit(np.r_[X, [[1e3, 1e3]]], np.r_[noisy, 0]).smoothing_ / usual < 1.4


def test_many_points_get_patches_that_save_and_load(rng, tmp_path):
    rows, values = regression(9000, 2, 2)
    model = ph.PolyharmonicSpline().fit(rows, values)
    assert model.predictor_.terms[0].function.kind == "patches"
    assert_close(model.predict(np.r_[rows, rows]), np.r_[values, values], 1e-8)  # enough rows to be reordered
    ph.save(model, tmp_path / "spline")
    answers = [each.predict(QUERIES, return_std=True) for each in (model, ph.load(tmp_path / "spline"))]
    assert np.array_equal(*answers)
    with pytest.raises(ValueError, match="NaN or infinity in column 1, row 18000"):
        model.predict(np.r_[rows, rows, [[0, np.nan]]])


def test_too_many_points_in_many_columns_are_refused(rng):
    with pytest.raises(ValueError, match=r"16,000 points in 5 columns.*CascadeRegressor"):
        ph.PolyharmonicSpline().fit(rng.random((16_000, 5)), np.zeros(16_000))


@pytest.mark.parametrize(
    "setting",
    [
        {"smoothing": -1},
        {"smoothing": "best"},
        {"kernel": "gaussian"},
        {"degree": -2},
        {"degree": 200},
        {"metric": [1]},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ph.PolyharmonicSpline(**setting).fit(X, Y)


def test_the_survey_example(tmp_path):
    _, coverage = percentages(run("survey.py", "--points", 9000, "--grid", 30, cwd=tmp_path))
    assert 85 < coverage < 98
    assert (tmp_path / "survey.png").exists()
