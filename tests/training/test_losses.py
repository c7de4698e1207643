"""Each loss against its definition."""

import numpy as np
import pytest
from scipy.special import huber, logit
from sklearn.metrics import mean_poisson_deviance

import polyharm as ph
from polyharm.testing import assert_close
from polyharm.training.losses import LOSSES, Huber, Poisson

from ..cases import regression
from .problems import targets_for

OUTPUTS, NOISE = 2 * np.random.default_rng(0).standard_normal((2, 40, 3))


def terms_of(loss, backend, outputs, targets):
    with backend.scope():
        terms = loss.evaluate(backend.xp, backend.asarray(outputs, "float64"), backend.asarray(targets, "float64"))
    return [backend.to_host(term) for term in terms]


@pytest.mark.parametrize("name", ["squared", "squared_hinge"])
def test_a_squares_curvature_is_its_second_derivative(backend, name):
    loss, targets = LOSSES[name](), targets_for(name, NOISE)
    up, down = (terms_of(loss, backend, OUTPUTS + h, targets)[1] for h in (1e-6, -1e-6))
    assert_close(terms_of(loss, backend, OUTPUTS, targets)[2], (up - down) / 2e-6, 1e-8)


def test_hubers_curvature_is_that_of_the_parabola_that_touches_it_from_above(backend):
    value, gradient, curvature = terms_of(Huber(1.5), backend, OUTPUTS, NOISE)
    assert_close(value, 2 * huber(1.5, OUTPUTS - NOISE), 1e-12)
    assert_close(curvature, gradient / (OUTPUTS - NOISE), 1e-12)  # so the parabola's lowest point is the target


@pytest.mark.parametrize("name", ["kl", "cross_entropy"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_divergences_curvature_is_its_second_derivative_at_its_least(backend, name, n_outputs):
    loss, targets = LOSSES[name](0.3), targets_for(name, NOISE[:, :n_outputs])
    best = logit(0.7 * targets + 0.15) if n_outputs == 1 else np.log(0.7 * targets + 0.1)
    step = 1e-4 * np.eye(n_outputs)[0]
    up, least, down = (terms_of(loss, backend, best + change, targets)[0].sum(axis=1) for change in (step, 0, -step))
    assert_close(terms_of(loss, backend, best, targets)[2][:, 0], (up - 2 * least + down) / 1e-8, 1e-5)


@pytest.mark.parametrize("name", ["kl", "cross_entropy"])
def test_a_confidently_wrong_row_asks_for_a_bounded_step_that_lowers_its_loss(backend, name):
    loss, targets = LOSSES[name](), targets_for(name, NOISE)
    outputs = OUTPUTS - 12 * targets
    value, gradient, curvature = terms_of(loss, backend, outputs, targets)
    step = -gradient / curvature
    assert np.abs(step).max() <= 3  # the second derivative alone would ask for thousands
    assert np.all(terms_of(loss, backend, outputs + step, targets)[0].sum(axis=1) < value.sum(axis=1))


def test_the_divergences_are_the_two_ways_round():
    outputs, one_hot = np.array([[1.0, -1, 0.5]]), np.array([[0.0, 1, 0]])
    p, smoothed = np.exp(outputs) / np.exp(outputs).sum(), 0.7 * one_hot + 0.1
    for name, (a, b) in {"kl": (p, smoothed), "cross_entropy": (smoothed, p)}.items():
        assert LOSSES[name](0.3).evaluate(np, outputs, one_hot).value.sum() == pytest.approx((a * np.log(a / b)).sum())


def test_poisson_is_the_deviance_with_newtons_step_held_to_3(backend):
    counts, means = targets_for("poisson", NOISE), np.exp(OUTPUTS)
    value, gradient, curvature = terms_of(Poisson(), backend, OUTPUTS, counts)
    assert value.mean() == pytest.approx(mean_poisson_deviance(counts.ravel(), means.ravel()))
    assert_close(-gradient / curvature, np.minimum(counts / means - 1, 3), 1e-12)


@pytest.mark.parametrize("scale", [0.05, 1e4])
def test_a_poisson_fit_of_one_package_is_a_poisson_regression(scale, rng):
    X, T = regression(400, 2, 1)
    counts, cascade = rng.poisson(scale * np.exp(T[:, 0])), ph.Cascade.from_widths([2, 1], dtype="float64")
    result = ph.train(cascade, X, counts, optimizer=ph.GaussNewton(1e-6, loss="poisson"), batch_size=400, steps=20)
    basis = cascade.packages[0].constellation.basis(X)
    assert_close(np.exp(result.cascade(X)[:, 0]) @ basis, counts @ basis, 1e-6, "The likelihood equations' sides")
    with pytest.raises(ValueError, match="negative"):
        ph.train(cascade, X, counts - 1e5, optimizer=ph.GaussNewton(loss="poisson"))


@pytest.mark.parametrize("name", LOSSES)
def test_a_separable_loss_keeps_its_outputs_apart(name):
    loss, targets = LOSSES[name](), targets_for(name, NOISE)
    before, after = (loss.evaluate(np, OUTPUTS + change, targets).value for change in (0, np.array([1, 0, 0])))
    assert loss.separable == np.array_equal(before[:, 1:], after[:, 1:])
