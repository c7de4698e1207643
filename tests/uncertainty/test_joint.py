"""Covariances between rows, and draws."""

import numpy as np
import pytest

import polyharm as ph
from polyharm.splines import KERNELS, fit_exact
from polyharm.testing import assert_close

from ..paths import SAVED

RNG = np.random.default_rng(0)
X, NEW = RNG.random((40, 3)), RNG.random((300, 3))
# Some runs, two close rows, and two rows beyond the data.
ROWS = np.r_[X[:2], NEW[:4], NEW[:1] + 1e-3, [[2, 0.5, 0.5], [2.1, 0.5, 0.5]]]
QUICK = {"effort": 0.05, "random_state": 0}


def wave(rows):
    return np.sin(5 * rows[:, 0] * rows[:, 1]) + np.abs(rows[:, 2] - 0.4)


def curves(rows):
    times = np.linspace(0, 1, 30)
    return wave(rows)[:, None] * np.exp(-times) + np.sin(4 * rows[:, 2:] * times + rows[:, :1])


def three(rows):
    return np.c_[wave(rows), -100 * wave(rows) + rows[:, 0], np.cos(7 * rows[:, 1] * rows[:, 2])]


def regressor(**options):
    return ph.CascadeRegressor(**QUICK | options)


FITS = {
    "spline": lambda: ph.PolyharmonicSpline(0).fit(X, wave(X)),
    "smoothing spline": lambda: ph.PolyharmonicSpline(0.01).fit(X, three(X)),
    "regressor": lambda: regressor().fit(X, wave(X)),
    "warped": lambda: regressor(target_transform="log").fit(X, np.exp(wave(X))),
    "curves that end early": lambda: regressor().fit(X, np.where(X[:, :1] * np.arange(30) > 22, np.nan, curves(X))),
    "three outputs": lambda: regressor().fit(X, three(X)),
    "curves": lambda: regressor().fit(X, curves(X)),
    "one cascade": lambda: regressor(effort=1.0, hidden_widths=(4,), max_epochs=3).fit(NEW, three(NEW)),
    "stream": lambda: regressor().partial_fit(NEW, wave(NEW)),
}


@pytest.fixture(scope="module")
def fitted():
    models = {}
    return lambda name: models.get(name) or models.setdefault(name, FITS[name]())


@pytest.mark.parametrize("kernel", ["thin_plate_spline", "matern52"])
def test_a_splines_covariance_is_that_of_universal_kriging(kernel):
    def between(a, b):
        return KERNELS[kernel].value(np, np.sum((a[:, None] - b) ** 2, axis=2))

    tail, new_tail = (np.c_[np.ones(len(rows)), rows] for rows in (X, ROWS))
    system = np.block([[between(X, X) + 0.01 * np.eye(40), tail], [tail.T, np.zeros((4, 4))]])
    cross = np.c_[between(ROWS, X), new_tail]
    spline = fit_exact(X, three(X), kernel=kernel, degree=1, smoothing=0.01, backend="numpy")
    assert_close(spline.covariance(ROWS), between(ROWS, ROWS) - cross @ np.linalg.solve(system, cross.T), 1e-9)


@pytest.mark.parametrize("name", FITS)
def test_deviations_covariances_and_draws_agree(name, fitted):
    model = fitted(name)
    (mean, deviation), (same_mean, covariance) = (model.predict(ROWS, **{f"return_{x}": True}) for x in ("std", "cov"))
    draws = model.sample_y(ROWS, 3000, random_state=0)
    assert (covariance.shape, draws.shape) == ((9, *mean.shape), (*mean.shape, 3000))
    np.testing.assert_array_equal(mean, same_mean)
    np.testing.assert_allclose(np.einsum("ii...->i...", covariance), deviation**2, rtol=1e-9)
    # Quantiles, since an output's warp skews its draws.
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=-1)
    np.testing.assert_allclose((high - low) / 3.29, deviation, rtol=0.15)
    assert (np.abs(middle - mean) < 0.15 * deviation).all()

    last = (..., -1) if mean.ndim == 2 else ...
    correlation = covariance[last] / np.outer(deviation[last], deviation[last])
    assert np.linalg.eigvalsh(correlation).min() > -1e-6
    ranks = draws.reshape(9, -1, 3000)[:, -1].argsort().argsort()
    assert np.corrcoef(ranks) == pytest.approx(correlation, abs=0.15)
    assert correlation[-1, -2] > 0.5


@pytest.mark.parametrize("name", ["spline", "regressor"])
def test_draws_are_smooth_functions_through_exact_runs(name, fitted):
    draws = fitted(name).sample_y(ROWS, 200, random_state=0)
    assert np.abs(draws[:2] - wave(X[:2])[:, None]).max() < 0.1 * draws[2].std()
    assert np.std(draws[2] - draws[6]) < 0.2 * draws[2].std()


def test_draws_of_an_output_over_decades_are_positive_and_hold_the_truth():
    draws, truth = regressor().fit(X, np.exp(6 * wave(X))).sample_y(NEW, 200, random_state=0), np.exp(6 * wave(NEW))
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    assert draws.min() > 0
    assert np.mean((low < truth) & (truth < high)) > 0.75


def test_draws_are_joint_across_outputs(fitted):
    correlations = np.corrcoef(fitted("three outputs").sample_y(NEW[:1], 1000, random_state=0)[0])
    assert correlations[0, 1] < -0.7
    assert abs(correlations[0, 2]) < 0.5


def test_draws_give_an_interval_for_a_curves_mean(fitted):
    low, high = np.quantile(fitted("curves").sample_y(NEW, 200, random_state=0).mean(axis=1), [0.05, 0.95], axis=1)
    truth = curves(NEW).mean(axis=1)
    assert np.mean((low < truth) & (truth < high)) > 0.75


def test_patches_have_the_correlations_of_the_exact_spline(rng):
    points, rows = rng.random((8100, 2)), 0.5 + 0.01 * rng.random((5, 2))
    near = points[np.abs(points - 0.5).max(axis=1) < 0.1]
    models = (ph.PolyharmonicSpline(0).fit(at, np.sin(40 * at[:, 0])) for at in (points, near))
    covariances = [model.predict(rows, return_cov=True)[1] for model in models]
    patched, exact = (matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix))) for matrix in covariances)
    assert patched == pytest.approx(exact, abs=0.01)


def test_complex_values_have_a_real_covariance_and_complex_draws():
    model = ph.PolyharmonicSpline(0).fit(X, three(X)[:, ::2] @ [1, 1j])
    deviation, covariance = model.predict(NEW[:4], return_std=True)[1], model.predict(NEW[:4], return_cov=True)[1]
    assert np.diag(covariance) == pytest.approx(deviation**2)
    assert model.sample_y(NEW[:4], 3000, random_state=0).std(axis=1) == pytest.approx(deviation, rel=0.1)


@pytest.mark.parametrize("name", ["spline", "curves"])
def test_every_backend_gives_the_same_and_keeps_it(name, fitted, backend):
    model, rows = fitted(name), NEW[:6]
    moved, placed = model.to(backend), backend.asarray(rows, "float64")
    found = moved.predict(placed, return_cov=True)[1], moved.sample_y(placed, 3, random_state=1)
    assert all(map(backend.owns, found))
    assert_close(found[0], model.predict(rows, return_cov=True)[1], 1e-4)
    assert_close(found[1], model.sample_y(rows, 3, random_state=1), 1e-4)


def test_what_cannot_be_given_is_refused(fitted):
    with pytest.raises(ValueError, match=r"100,000 rows, and sample_y takes at most 4,000"):
        fitted("spline").sample_y(np.zeros((100_000, 3)))
    with pytest.raises(ValueError, match=r"return_cov takes at most 1,495"):
        fitted("curves").predict(np.zeros((2000, 3)), return_cov=True)
    with pytest.raises(ValueError, match="not both"):
        fitted("spline").predict(ROWS, return_std=True, return_cov=True)
    with pytest.raises(ValueError, match="n_samples is 0"):
        fitted("spline").sample_y(ROWS, 0)
    with pytest.raises(ValueError, match="earlier release"):
        ph.load(SAVED / "format-2/converged.safetensors").sample_y(ROWS)
