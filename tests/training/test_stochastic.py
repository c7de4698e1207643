import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import polyharm as ph
from polyharm.testing import assert_close, value_jacobian
from polyharm.training import cluster_labels, representatives, suggest_batch_size, warm_start
from polyharm.training.batch_size import best_size
from polyharm.training.callbacks import accuracy
from polyharm.training.losses import LOSSES
from polyharm.training.randomness import Use
from polyharm.training.samplers import BlockShuffled, InOrder, Shuffled, Stratified
from polyharm.training.schedules import Constant, RobbinsMonro, ScheduledAlpha
from polyharm.training.step.row_sampling import sample_rows_by_gradient

from ..cases import cases, flat, regression, seeds
from .problems import targets_for


@given(data=st.data(), loss=st.sampled_from(list(LOSSES)), seed=seeds)
def test_sgd_follows_the_finite_difference_gradient(backend, data, loss, seed):
    cascade, X, T = data.draw(cases(backend, dtype=st.just("float64")))
    rng, T, step = np.random.default_rng(seed), targets_for(loss, T), ph.SGD(1.0, loss=loss, momentum=0).step
    weights, values = rng.random(len(X)), [backend.to_host(array) for array in cascade.values]
    gradient = flat(cascade) - flat(step(cascade, X, T, sample_weight=weights)[0])
    changes = [rng.standard_normal(array.shape) for array in values]
    up, down = (
        step(
            cascade.with_values([y + h * d for y, d in zip(values, changes, strict=True)]), X, T, sample_weight=weights
        )[1].loss
        for h in (1e-6, -1e-6)
    )
    slope = gradient @ np.concat([change.ravel() for change in changes])
    assert slope == pytest.approx((up - down) / 2e-6, abs=1e-4 * (1 + np.linalg.norm(gradient)))


def test_momentum_and_adam_equal_their_definitions():
    (X, T), start = regression(20), ph.Cascade.from_widths([4, 2], dtype="float64")
    cascade, state, mean, square = start, None, 0, 0
    for n in (1, 2, 3):
        gradient = (cascade.packages[0].weights - ph.SGD(1.0).step(cascade, X, T)[0].packages[0].weights).ravel()
        mean, square = 0.8 * mean + 0.2 * gradient, 0.999 * square + 0.001 * gradient**2
        expected = cascade.packages[0].weights.ravel() - 0.01 * mean / (1 - 0.8**n) / (
            np.sqrt(square / (1 - 0.999**n)) + 1e-8
        )
        cascade, report = ph.SGD(0.01, momentum=0.8, adam=True).step(cascade, X, T, state)
        state = report.state
        assert_close(cascade.packages[0].weights.ravel(), expected, 1e-9)


@pytest.mark.parametrize("divisor", [1, 16, 64])
def test_the_default_rate_learns_digits(divisor):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    X, X_test = ((rows - X.mean(axis=0)) / divisor for rows in (X, X_test))
    result = ph.train(
        ph.Cascade.from_widths([64, 32, 10]), X, np.eye(10)[y], optimizer=ph.SGD(loss="kl"), batch_size=64, epochs=20
    )
    assert accuracy(result.cascade(X_test), np.eye(10)[y_test]) >= 0.95


@pytest.mark.parametrize("seed", range(5))
def test_the_default_rate_settles_on_half_of_the_digits(seed):
    pixels, labels = load_digits(return_X_y=True)
    X, X_test, T, T_test = train_test_split(pixels / 16, np.eye(10)[labels], test_size=0.5, random_state=seed)
    cascade = ph.Cascade.from_widths([64, 32, 32, 10], outputs="shared", seed=seed)
    options = {"validation": (X_test, T_test), "metrics": {"right": accuracy}, "seed": seed}
    history = ph.train(cascade, X, T, optimizer=ph.SGD(), batch_size=32, epochs=40, **options).history
    assert min(record["validation_right"] for record in history[10:]) >= 0.94


@pytest.mark.parametrize("power", [0.5, 0.2, 1.01, -1])
def test_schedules_that_break_the_conditions_are_refused(power):
    with pytest.raises(ValueError, match="power"):
        RobbinsMonro(power=power)


@pytest.mark.parametrize("build", [lambda a: ph.SGD(a, momentum=0), lambda a: ph.GaussNewton(ScheduledAlpha(4.0, a))])
def test_robbins_monro_finds_a_root_under_noise_where_a_constant_rate_cannot(build):
    start, root = ph.Cascade.from_widths([1, 1], dtype="float64"), np.array([0.3, -1.0, 2.0])
    points = start.packages[0].constellation.points

    def error(schedule):
        rng = np.random.default_rng(0)
        batches = ((points, root + rng.standard_normal(3)) for _ in range(2000))
        return np.abs(flat(ph.train(start, batches, optimizer=build(schedule)).cascade) - root).max()

    assert error(RobbinsMonro(0.5, delay=10)) < 0.06 < error(Constant(0.5))


def batch_means(sampler, values, size, epochs, seed=0):
    rng, sizes = np.random.default_rng(seed), [size] * (len(values) // size)
    draws = [draw for _ in range(epochs) for draw in sampler.epoch(sizes, rng)]
    return np.array(
        [np.mean(values[rows] * (1 if weights is None else weights[:, None]), axis=0) for rows, weights in draws]
    )


def assert_unbiased(estimates, truth):
    errors = np.abs(estimates.mean(axis=0) - truth)
    assert (errors <= 5 * estimates.std(axis=0) / len(estimates) ** 0.5 + 1e-9).all()


@settings(max_examples=15)
@given(seed=seeds, n_groups=st.integers(1, 30), balance=st.sampled_from([0, 0.5, 1]), size=st.sampled_from([2, 5, 20]))
def test_stratified_batches_are_unbiased(seed, n_groups, balance, size):
    groups = (np.random.default_rng(seed).random(40) ** 2 * n_groups).astype(int)
    assert_unbiased(batch_means(Stratified(groups, balance), np.eye(40), size, 200, seed), 1 / 40)


@settings(max_examples=15)
@given(seed=seeds, share=st.floats(0.1, 0.9))
def test_sampled_rows_are_unbiased(seed, share):
    rng = np.random.default_rng(seed)
    gradient, weights = rng.standard_normal((12, 2)) * rng.integers(0, 3, (12, 1)), rng.random((12, 1))
    samples = [sample_rows_by_gradient(ph.get_backend(), gradient, weights, share, rng) for _ in range(600)]
    assert_unbiased(np.array([np.bincount(rows, factors, minlength=12) for rows, factors in samples]), 1)


@pytest.mark.parametrize("n_rows", [9, 3000])
def test_a_sampled_step_is_the_step_on_its_weighted_sample(backend, n_rows, rng):
    (X, T), weights = regression(n_rows, 40), rng.random(n_rows)
    cascade = ph.train(ph.Cascade.from_widths([40, 90, 2], backend=backend, dtype="float64"), X, T, steps=1).cascade
    sampled = ph.GaussNewton(9.0, sample=0.2).step(cascade, X, T, sample_weight=weights)[0]
    generator = ph.training.State().generator(Use.ROW_SAMPLING)
    rows, factors = sample_rows_by_gradient(ph.get_backend(), cascade(X) - T, weights[:, None], 0.2, generator)
    expected = ph.GaussNewton(9.0).step(cascade, X[rows], T[rows], sample_weight=weights[rows] * factors)[0]
    assert_close(flat(sampled), flat(expected), 1e-8)


def test_rows_are_drawn_by_their_weighted_gradients_with_a_fifth_drawn_evenly(rng):
    gradient, weights = np.array([[3.0, 4], [0, 0], [1, 0], [0, -1]]), np.array([[1.0], [1], [2], [3]])
    chances = 0.8 * np.array([5, 0, 2, 3]) / 10 + 0.2 / 4
    samples = [sample_rows_by_gradient(ph.get_backend(), gradient, weights, 0.25, rng) for _ in range(60)]
    rows, factors = (np.concat(part) for part in zip(*samples, strict=True))
    assert (len(rows), set(rows)) == (60, {0, 1, 2, 3})
    assert_close(factors, 1 / chances[rows], 1e-12)


def test_sampled_steps_average_to_the_exact_one(backend):
    (X, T), cascade = regression(30), ph.Cascade.from_widths([4, 2], backend=backend)
    steps = [flat(ph.SGD(1.0, sample=0.3).step(cascade, X, T, ph.training.State(step=n))[0]) for n in range(150)]
    assert_unbiased(np.array(steps), flat(ph.SGD(1.0).step(cascade, X, T)[0]))


@pytest.fixture
def clustered(rng):
    centres = rng.standard_normal((8, 5))
    groups = rng.integers(8, size=800)
    return centres[groups] + 0.03 * rng.standard_normal((800, 5)), np.sin(centres[groups, :1] * 3)


def test_clusters_cut_the_gradients_variance(clustered):
    X, T = clustered
    gradients = -2 * T * value_jacobian(ph.Cascade.from_widths([5, 1]), X)[:, 0]
    samplers = Shuffled(), Stratified(cluster_labels(X + 1e6, 30))
    shuffled, stratified = (batch_means(sampler, gradients, 80, 20).var(axis=0).sum() for sampler in samplers)
    assert stratified < 0.3 * shuffled


def test_a_warm_start_on_representatives_fits_all_rows(clustered, backend):
    X, T = (backend.asarray(array, "float32") for array in clustered)
    rows, weights = representatives(X, 30)
    assert len(rows) <= 30
    assert np.average(clustered[1][rows, 0], weights=weights) == pytest.approx(clustered[1].mean(), abs=0.1)
    cascade = warm_start(ph.Cascade.from_widths([5, 8, 1], backend=backend), X, T, n_clusters=30, epochs=20)
    assert_close(cascade(X), T, 0.2)


def test_a_warm_start_follows_the_rows_weights(rng):
    X = rng.standard_normal((400, 2)) / 2
    T, weights = np.where(np.arange(400) % 2, 1.0, -1.0), np.arange(400) % 2 * np.where(X[:, 0] > 0, 9e307, 1e307)
    rows, totals = representatives(X, 20, sample_weight=weights)
    assert totals[X[rows, 0] > 0].sum() / totals.sum() == pytest.approx(0.9, abs=0.07)
    cascade = warm_start(ph.Cascade.from_widths([2, 1]), X, T, n_clusters=20, epochs=10, sample_weight=weights)
    assert_close(cascade(X)[:, 0], np.ones(400), 0.1)


def test_the_noise_scale_is_that_of_the_rows_gradients(clustered):
    X, T = clustered
    cascade = ph.Cascade.from_widths([5, 1])
    gradients = -2 * T * value_jacobian(cascade, X)[:, 0]
    advice = suggest_batch_size(cascade, X, T, candidates=[4, 64, 5000])
    assert advice.noise_scale == pytest.approx(
        gradients.var(axis=0).sum() / (gradients.mean(axis=0) ** 2).sum(), rel=0.05
    )
    assert list(advice.seconds) == [4, 64, 800]
    assert advice.batch_size == best_size(advice.noise_scale, advice.seconds)


@pytest.mark.parametrize(("scale", "expected"), [(0.1, 4), (40, 64), (np.inf, 1024)])
def test_the_best_batch_size_grows_with_the_noise(scale, expected):
    assert best_size(scale, {size: 100 + size for size in (4, 64, 1024)}) == expected


@given(
    sizes=st.lists(st.integers(0, 40), min_size=1, max_size=9).filter(any),
    sampler=st.sampled_from([InOrder(), Shuffled(), BlockShuffled(3, 4)]),
)
def test_an_epoch_visits_every_row_once(sizes, sampler):
    batches = [rows for rows, _ in sampler.epoch(sizes, np.random.default_rng(0))]
    assert list(map(len, batches)) == sizes
    assert sorted(np.concat(batches)) == list(range(sum(sizes)))
