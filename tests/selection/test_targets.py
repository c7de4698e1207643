"""Targets as a simulator gives them: over decades, with failed runs, and with gaps."""

import numpy as np
import pandas as pd
import pytest

import polyharm as ph

from ..tasks import task_of


def regressor(**parameters):
    return ph.CascadeRegressor(**{"random_state": 0, "learners": ["linear", "spline"]} | parameters)


def rms(errors):
    return np.sqrt(np.mean(errors**2, axis=0))


def exponent(X):
    return np.sin(3 * X[:, 0]) * X[:, 1] + X[:, 2]


@pytest.mark.parametrize(("sign", "rate"), [(1, 9), (-1, 9), (1, 50)])
def test_an_output_over_decades_keeps_its_sign_and_a_small_relative_error(rng, sign, rate):
    X, queries = rng.random((70, 3)), rng.random((300, 3))
    model = regressor().fit(X, sign * np.exp(rate * exponent(X)))
    ratios = model.predict(queries) / (sign * np.exp(rate * exponent(queries)))
    assert np.median(np.abs(np.log(ratios))) < 1e-3 * rate
    assert (sign * model.predict_quantiles(queries, [0.01, 0.99]) > 0).all()


def test_each_output_has_its_own_warp(rng, backend):
    X, queries = rng.random((60, 3)), rng.random((100, 3))
    y = np.c_[np.exp(9 * exponent(X)), np.sin(4 * X[:, 0]) - X[:, 1]]
    model = regressor(backend=backend).fit(X, y)
    assert (model.predictor_.output_map.warps != 0).tolist() == [True, False]
    assert np.median(np.abs(np.log(model.predict(queries)[:, 0]) - 9 * exponent(queries))) < 0.02
    ph.testing.check_input_derivatives(model, queries[:3], tolerance=1e-3)


def test_gradients_are_given_in_the_outputs_own_units(rng):
    X, queries = rng.random((16, 3)), rng.random((200, 3))
    y = np.exp(9 * exponent(X))
    slopes = np.c_[3 * np.cos(3 * X[:, 0]) * X[:, 1], np.sin(3 * X[:, 0]), np.ones(16)]
    models = regressor().fit(X, y, gradients=9 * slopes * y[:, None]), regressor().fit(X, y)
    with_slopes, without = (rms(np.log(model.predict(queries)) - 9 * exponent(queries)) for model in models)
    assert with_slopes < 0.3 * without


def test_noisy_targets_are_predicted_by_their_mean_and_not_their_median(rng):
    X = rng.random((1500, 2))
    mean = np.exp(X[:, 0] + X[:, 1] + 0.8**2 / 2)
    y = np.exp(X[:, 0] + X[:, 1] + 0.8 * rng.standard_normal(1500))
    for transform in "auto", "log":
        model = regressor(target_transform=transform, learners="linear").fit(X, y)
        assert np.mean(model.predict(X) / mean) == pytest.approx(1, abs=0.08)
        below = np.mean(y[:, None] < model.predict_quantiles(X, [0.1, 0.9]), axis=0)
        np.testing.assert_allclose(below, [0.1, 0.9], atol=0.04)


def test_none_leaves_the_targets_alone_and_log_needs_positive_ones(rng):
    X = rng.random((40, 3))
    y = np.exp(9 * exponent(X))
    assert regressor(target_transform=None).fit(X, y).predictor_.output_map.is_linear
    with pytest.raises(ValueError, match="column 0, but the model's target_transform keeps that output above 0"):
        regressor(target_transform="log").fit(X, y - np.median(y))
    with pytest.raises(ValueError, match="above 0"):
        regressor().fit(X, y).partial_fit(X, -y)


def test_validation_rows_may_lie_beyond_the_training_rows(rng):
    X = rng.random((50, 3))
    y = np.exp(9 * exponent(X))
    assert np.isfinite(regressor().fit(X[:40], y[:40], validation=(X[40:], -y[40:])).predict(X)).all()


def test_failed_runs_are_left_out_and_remembered(rng):
    X = rng.random((60, 3))
    y, has_failed = exponent(X), X[:, 0] > 0.85
    model = regressor().fit(X, np.where(has_failed, np.nan, y))
    np.testing.assert_allclose(model.predict(X), regressor().fit(X[~has_failed], y[~has_failed]).predict(X), atol=1e-6)
    np.testing.assert_array_equal(model.fit_.failed_runs, X[has_failed])


def test_sensors_that_never_log_together_are_each_learned_and_calibrated(rng, backend):
    X = rng.random((700, 2))
    truth = np.c_[np.sin(5 * X[:, 0]), np.cos(4 * X[:, 1])]
    y = truth + 0.1 * rng.standard_normal((700, 2))
    given = y[:300].copy()
    given[::2, 0], given[1::2, 1] = np.nan, np.nan
    model = regressor(backend=backend).fit(X[:300], given)
    mean, deviation = model.predict(X[300:], return_std=True)
    assert rms(mean - truth[300:]).max() < 0.05
    np.testing.assert_allclose(model.held_out_error_, 0.1, rtol=0.25)
    np.testing.assert_allclose(np.mean(np.abs(mean - y[300:]) < 1.645 * deviation, axis=0), 0.9, atol=0.07)


def test_curves_that_end_early_teach_more_than_the_whole_ones_alone(rng):
    X, times = rng.random((460, 3)), np.linspace(0, 1, 30)
    curves = np.exp(-3 * X[:, :1] * times) * (1 + np.sin(4 * X[:, 1:2] + X[:, 2:] * times))
    cut = np.where(times > 0.4 + rng.random((60, 1)), np.nan, curves[:60])
    is_whole = ~np.isnan(cut).any(axis=1)
    models = regressor().fit(X[:60], cut), regressor().fit(X[:60][is_whole], cut[is_whole])
    with_all, with_whole = (rms((model.predict(X[60:]) - curves[60:]).ravel()) for model in models)
    assert with_all < 0.7 * with_whole


def test_partial_fit_takes_gaps(rng):
    X = rng.random((2000, 2))
    y = np.where(rng.random((2000, 2)) < 0.3, np.nan, X * [1, -2])
    model = ph.CascadeRegressor(random_state=0)
    for rows in np.split(np.arange(2000), 10):
        model.partial_fit(X[rows], y[rows])
    assert rms(model.predict(X) - X * [1, -2]).max() < 0.05


def test_targets_that_teach_nothing_are_named(rng):
    X = rng.random((20, 2))
    with pytest.raises(ValueError, match="no values in column 'drag'"):
        regressor().fit(X, pd.DataFrame({"lift": X[:, 0], "drag": np.nan}))
    with pytest.raises(ValueError, match="only NaN in every row"):
        regressor().fit(X, np.full(20, np.nan))
    with pytest.raises(ValueError, match="infinity in row 3"):
        regressor().fit(X, np.where(np.arange(20) == 3, np.inf, 1.0))


def test_the_held_out_error_is_in_the_users_units(rng):
    X = rng.random((400, 2))
    y = 1000 * (X[:, 0] + 0.1 * rng.standard_normal(400))
    assert regressor().fit(X, y).held_out_error_ == pytest.approx(100, rel=0.15)


def test_mixtures_of_a_few_outputs_are_not_warped_apart(rng):
    X = rng.uniform(-1, 1, (100, 4))
    factors = np.exp(3 * X)
    Y = np.c_[factors, factors + np.roll(factors, 2, axis=1) / 3]
    output_map = task_of(X, Y).targets.output_map
    assert output_map.warps is None
    assert output_map.basis.shape == (4, 8)
