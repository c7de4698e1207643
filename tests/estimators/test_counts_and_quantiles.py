import numpy as np
import pytest

import polyharm as ph
from polyharm.testing import assert_close
from polyharm.uncertainty.error_shape import ErrorShape

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (4000, 2))
MEANS = 4 * np.exp(2 * X[:, 0] - 2 * X[:, 1] ** 2)
COUNTS = RNG.poisson(MEANS)


@pytest.fixture(scope="module")
def counter():
    return ph.CascadeRegressor(loss="poisson", random_state=0).fit(X[:1500], COUNTS[:1500])


def test_poisson_finds_small_means_as_well_as_large_and_its_deviation_follows_them(counter):
    mean, deviation = counter.predict(X, return_std=True)
    assert np.median(np.abs(np.log(mean / MEANS))) < 0.1
    assert np.quantile(deviation / np.sqrt(MEANS), [0.1, 0.9]) == pytest.approx([1, 1], abs=0.25)
    assert counter.predict(3 * X).min() > 0
    assert counter.predict_quantiles(X, [0.001]).min() == 0


def test_poisson_derivatives_match_finite_differences(counter, backend, tmp_path):
    ph.save(counter, tmp_path / "model")
    model, rows = ph.load(tmp_path / "model", backend), X[-5:]  # a training row may be a kernel's centre

    def differences(function):
        return np.stack([(function(rows + step) - function(rows - step)) / 2e-5 for step in 1e-5 * np.eye(2)], axis=-1)

    assert_close(model.jacobian(rows), differences(counter.predict), 1e-5)
    assert_close(model.hessian(rows), differences(counter.jacobian), 1e-4)
    assert_close(model.vjp(rows)[1](np.ones(5)), counter.jacobian(rows), 1e-7)
    assert_close(model.predict_quantiles(rows, [0.2, 0.9]), counter.predict_quantiles(rows, [0.2, 0.9]), 1e-3)


def test_poisson_goes_on_but_refuses_negative_targets_and_another_loss(counter):
    model = counter.to("numpy").partial_fit(X[1500:], COUNTS[1500:])
    assert np.median(np.abs(np.log(model.predict(X) / MEANS))) < 0.12
    with pytest.raises(ValueError, match="negative"):
        ph.CascadeRegressor(loss="poisson").fit(X, COUNTS - 1)
    with pytest.raises(ValueError, match="Poisson"):
        model.set_params(loss="squared").partial_fit(X, COUNTS)


def test_quantiles_follow_each_outputs_skew(rng):
    noise = rng.exponential(size=(4000, 2)) * [1, -1]
    Y = X + noise
    model = ph.CascadeRegressor(learners="linear", random_state=0).fit(X[:2000], Y[:2000])
    levels = np.array([0.05, 0.95])
    quantiles = model.predict_quantiles(X[2000:], levels)
    assert quantiles.shape == (2000, 2, 2)
    assert (Y[2000:, :, None] < quantiles).mean(axis=0) == pytest.approx(np.tile(levels, (2, 1)), abs=0.03)
    with pytest.raises(ValueError, match="levels above 0"):
        model.predict_quantiles(X, [5, 95])


@pytest.mark.parametrize("n_errors", [1, 3, 50, 5000])
def test_quantiles_never_cross_at_any_level(n_errors, rng):
    shape = ErrorShape.of(np.round(rng.standard_cauchy((n_errors, 2))))
    assert (np.diff(shape.at(np.r_[1e-12, np.linspace(1e-4, 1 - 1e-4, 999), 1 - 1e-12])) > 0).all()
