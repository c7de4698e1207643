import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

import polyharm as ph
from polyharm.testing import assert_close

from .cases import regression

X, Y = regression(300, 2, 2)
QUERIES, TRUTH = regression(200, 2, 2, seed=3)


def test_it_interpolates_on_every_backend(backend):
    rows = backend.asarray(X, "float64")
    model = ph.PolyharmonicSpline().fit(rows, backend.asarray(Y, "float64"))
    mean, deviation = model.predict(rows, return_std=True)
    assert backend.owns(mean)
    assert_close(mean, Y, 1e-6)
    assert backend.to_host(deviation).max() < 1e-3


@pytest.mark.parametrize("smoothing", [0.0, 500.0])
def test_it_agrees_with_scipy_in_any_units(smoothing):
    rows, queries = 100 * X + 1e6, 50 * QUERIES + 1e6
    expected = RBFInterpolator(rows, Y, smoothing=smoothing)(queries)
    assert_close(ph.PolyharmonicSpline(smoothing).fit(rows, Y).predict(queries), expected, 1e-3)


@pytest.mark.parametrize("gap", [0, 1e-12])
def test_repeated_points_give_their_mean(gap):
    model = ph.PolyharmonicSpline().fit(np.r_[X, X[:1] + gap], np.r_[Y[:, 0], Y[:1, 0] + 1])
    assert model.predict(X[:1]) == pytest.approx(Y[0, 0] + 0.5, abs=1e-3)


def test_many_points_on_a_line(rng):
    line = rng.random((1500, 1))
    assert_close(
        ph.PolyharmonicSpline().fit(line, np.sin(9 * line)).predict(line[:99] + 1e-4),
        np.sin(9 * line[:99] + 9e-4),
        1e-4,
    )


def test_leave_one_out_finds_the_noise(rng):
    noisy, new = (truth[:, 0] + 0.2 * rng.standard_normal(len(truth)) for truth in (Y, TRUTH))
    model = ph.PolyharmonicSpline("auto").fit(X, noisy)
    assert 1 - model.score(QUERIES, TRUTH[:, 0]) < 0.5 * (
        1 - ph.PolyharmonicSpline().fit(X, noisy).score(QUERIES, TRUTH[:, 0])
    )
    mean, deviation = model.predict(QUERIES, return_std=True)
    assert np.mean(np.abs(mean - new) < 1.645 * deviation) == pytest.approx(0.9, abs=0.06)
    assert (np.diff(model.predict([[0, 0], [5, 0], [50, 0], [5e3, 0]], return_std=True)[1]) > 0).all()


def test_too_many_points_are_refused():
    with pytest.raises(ValueError, match="CascadeRegressor"):
        ph.PolyharmonicSpline().fit(np.zeros((10**6, 2)), np.zeros(10**6))
