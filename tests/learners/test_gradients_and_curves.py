"""`fit(..., gradients=)`, and many correlated targets."""

import warnings

import numpy as np
import pandas as pd
import pytest

import polyharm as ph
from polyharm.testing import assert_close

from ..memory import peak_bytes
from .simulator import NEW, X, coverage, error, fit, gradients_of, simulate, y

FEW, G = slice(0, 25), gradients_of(X)
QUICK = {"effort": 0.05}


def test_gradients_cut_the_error_even_with_some_unknown(rng):
    partly = np.where(rng.random(G.shape) < 0.3, np.nan, G)
    with warnings.catch_warnings(action="error"):
        plain, some, every = (
            error(fit(X[FEW], y[FEW], gradients=slopes).predict(NEW), simulate(NEW))
            for slopes in (None, partly[FEW], G[FEW])
        )
    assert every < 0.3 * plain
    assert some < 0.6 * plain


def test_gradients_of_several_targets_are_in_each_ones_units():
    scales = np.array([1e-4, -1e3])
    model = fit(X[FEW], y[FEW, None] * scales, gradients=G[FEW, None, :] * scales[:, None], options={"effort": 0.3})
    for target, scale in enumerate(scales):
        assert error(model.jacobian(X[FEW])[:, target, 2] / scale, G[FEW, 2]) < 0.05


@pytest.mark.parametrize("factor", [-1, 1000, 1 / 57.3])
def test_a_wrong_sign_or_unit_is_named_and_does_little_harm(factor):
    frame = pd.DataFrame(X, columns=["gap", "load", "angle"])
    with pytest.warns(UserWarning, match="column 'angle' disagree") as caught:
        model = fit(frame, y, gradients=G * [1, 1, factor], options=QUICK)
    assert len(caught) == 1
    assert error(model.predict(pd.DataFrame(NEW, columns=frame.columns)), simulate(NEW)) < 0.05


@pytest.mark.filterwarnings("error::UserWarning")
def test_right_gradients_of_a_wave_that_the_values_miss_get_no_warning(rng):
    rows = rng.random((50, 3))
    values = 4 * rows[:, 0] + np.sin(30 * rows[:, 1])
    slopes = np.c_[np.full(50, 4), 30 * np.cos(30 * rows[:, 1]), np.zeros(50)]
    assert fit(rows, values, gradients=slopes, options=QUICK).score(rows, values) > 0.5


@pytest.mark.parametrize(
    ("gradients", "options", "message"),
    [
        (G[:, :2], {}, r"shape \(100, 2\): give \(100, 3\)"),
        (G[:99], {}, r"shape \(99, 3\)"),
        (np.where(np.arange(100)[:, None] == 7, [0, np.inf, 0], G), {}, "infinite in column 1, row 7"),
        (G.astype(str), {}, "real numbers"),
        (G, {"n_points": 5}, "default fit"),
        (G, {"loss": "huber"}, "squared"),
    ],
)
def test_bad_gradients_are_named_and_leave_the_model_whole(gradients, options, message):
    model = fit(X[:9], y[:9], options=QUICK)
    before = model.predict(NEW)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y, gradients=gradients)
    np.testing.assert_array_equal(model.predict(NEW), before)


def curves(rows, n_times=80):
    times = np.linspace(0, 1, n_times)
    return np.exp(-40 * rows[:, :1] * times) * np.sin(rows[:, 1:2] * times / 100 + rows[:, 2:] / 9)


def test_curves_are_smooth_and_have_intervals_and_jacobians(tmp_path):
    model, truth = fit(X, curves(X), options={"effort": 0.2}), curves(NEW)
    predicted = model.predict(NEW)
    assert model.predictor_.output_map.n_sums < 20
    assert error(predicted, truth) < 0.02
    assert error(np.diff(predicted, 2), np.diff(truth, 2)) < 0.05
    assert 0.8 < coverage(model, NEW, truth) < 0.99
    step = np.array([0, 0, 1e-5])
    assert error(model.jacobian(NEW)[..., 2], (curves(NEW + step) - curves(NEW - step)) / 2e-5) < 0.1
    outputs, pullback = model.vjp(NEW[:4])
    assert_close(pullback(outputs), np.einsum("rs,rsn->rn", outputs, model.jacobian(NEW[:4])), 1e-6)
    ph.save(model, tmp_path / "model")
    assert_close(ph.load(tmp_path / "model").predict(NEW, return_std=True), model.predict(NEW, return_std=True), 1e-7)


def test_a_curve_in_small_units_is_not_lost_beside_one_in_large():
    def both(rows):
        return np.hstack([1e6 * curves(rows, 20), 1e-6 * np.cos(rows[:, 2:] * np.linspace(0.2, 0.6, 20))])

    predicted = fit(X, both(X), options=QUICK).predict(NEW)
    assert error(predicted[:, 20:], both(NEW)[:, 20:]) < 0.1


def test_10_000_outputs_take_memory_that_follows_the_data():
    targets, model = curves(X, 10_000), ph.CascadeRegressor(random_state=0, **QUICK)
    assert peak_bytes(lambda: model.fit(X, targets)) < 12 * targets.nbytes
    assert error(model.predict(NEW[:50]), curves(NEW[:50], 10_000)) < 0.05


def test_noisy_mixtures_are_reduced_to_a_few_components(rng):
    rows = rng.standard_normal((2500, 6))
    truth = np.tanh(rows @ rng.standard_normal((6, 8)) / 2) @ rng.standard_normal((8, 40))
    targets = truth + 0.3 * rng.standard_normal(truth.shape)
    model = fit(rows[:2200], targets[:2200], options={"effort": 0.1})
    assert model.predictor_.output_map.n_sums < 16
    assert error(model.predict(rows[2200:]), truth[2200:]) < 0.15
    assert 0.85 < coverage(model, rows[2200:], targets[2200:]) < 0.95


def test_partial_fit_goes_on_from_curves():
    model = fit(X, curves(X), options=QUICK).partial_fit(NEW[:100], curves(NEW[:100]))
    assert error(model.predict(NEW[100:]), curves(NEW[100:])) < 0.1
