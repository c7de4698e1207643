"""Training on the targets' gradients by the inputs."""

import numpy as np
import pytest

import polyharm as ph
from polyharm.testing import assert_close, value_jacobian
from polyharm.training import Slopes, warm_start
from polyharm.training.data.arrays import ArraySource
from polyharm.training.samplers import InOrder, Stratified
from polyharm.training.schedules import AdaptiveAlpha
from polyharm.training.solvers import SOLVERS

from ..cases import flat
from ..memory import peak_bytes
from .problems import started, waves


def explicit_equations(cascade, X, T, weights, slopes):
    """The weighted J and ΔL of every target and known slope, in float64."""
    exact, h = cascade.astype("float64").to("numpy"), 1e-5
    roots = np.sqrt(weights)[:, None]
    rows, wanted = [roots[..., None] * value_jacobian(exact, X)], [roots * (T - exact(X))]
    directions = np.eye(3) if slopes.directions is None else slopes.directions
    for j in range(directions.shape[-2]):
        v, given = np.broadcast_to(directions[..., j, :], X.shape), slopes.values[..., j]
        scale = roots * slopes.weight**0.5 * ~np.isnan(given)
        difference = value_jacobian(exact, X + h * v) - value_jacobian(exact, X - h * v)
        rows.append(scale[..., None] * difference / (2 * h))
        wanted.append(scale * np.nan_to_num(given - np.einsum("rsn,rn->rs", exact.jacobian(X), v)))
    return np.concat(rows).reshape(-1, exact.n_parameters), np.concat(wanted).ravel()


def with_gaps(values, rng):
    values = np.where(rng.random(values.shape) < 0.3, np.nan, values)
    values[1] = np.nan
    return values


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("outputs", "n_outputs", "n_rows", "dtype", "directions"),
    [
        ("independent", 2, 7, "float32", None),
        ("independent", 3, 170, "float64", (2, 3)),
        ("shared", 2, 7, "float64", (7, 2, 3)),
        ("shared", 5, 30, "float64", None),
    ],
)
def test_the_step_is_the_explicit_one(backend, solver, outputs, n_outputs, n_rows, dtype, directions, rng):
    cascade = started([3, 3, 2, n_outputs], backend, dtype, outputs=outputs)
    (X, T, G), weights = waves(n_rows, n_outputs), rng.random(n_rows)
    if directions:
        directions = rng.standard_normal(directions) / 2
        G = G @ directions.mT
    slopes = Slopes(with_gaps(G, rng), directions, weight=0.6)
    optimizer = ph.GaussNewton(0.7, solver=solver, shared="all")
    stepped, report = optimizer.step(cascade, X, T, sample_weight=weights, gradients=slopes)

    jacobian, wanted = explicit_equations(cascade, X, T, weights, slopes)
    expected = np.linalg.solve(jacobian.T @ jacobian + 0.7 * np.eye(cascade.n_parameters), jacobian.T @ wanted)
    assert_close(flat(stepped) - flat(cascade), expected, {"float32": 2e-3, "float64": 1e-4}[dtype])
    assert report.loss == pytest.approx(wanted @ wanted / weights.sum(), rel=1e-4)


@pytest.mark.parametrize("outputs", ["independent", "shared"])
def test_sgd_and_a_relative_alpha_count_the_slopes(outputs, rng):
    cascade, (X, T, G), weights = started([3, 4, 2], dtype="float64", outputs=outputs), waves(9), rng.random(9)
    slopes = Slopes(with_gaps(G, rng))
    jacobian, wanted = explicit_equations(cascade, X, T, weights, slopes)
    stepped = ph.SGD(1.0).step(cascade, X, T, sample_weight=weights, gradients=slopes)[0]
    assert_close(flat(stepped) - flat(cascade), 2 * jacobian.T @ wanted / weights.sum(), 1e-5)

    report = ph.GaussNewton(shared="all").step(cascade, X, T, sample_weight=weights, gradients=slopes)[1]
    traces = np.sum(jacobian**2, axis=1).reshape(-1, cascade.copies).sum(axis=0)
    equation_weights = weights[:, None] * (1 + slopes.weight * np.sum(~np.isnan(slopes.values), axis=2))
    assert_close(report.alpha, 0.5 * traces / equation_weights.reshape(-1, cascade.copies).sum(axis=0), 1e-5)


def test_unknown_gradients_change_nothing():
    cascade, (X, T, G) = started([3, 4, 2]), waves(20)
    unknown = ph.GaussNewton().step(cascade, X, T, gradients=G * np.nan)[0]
    np.testing.assert_array_equal(flat(unknown), flat(ph.GaussNewton().step(cascade, X, T)[0]))


@pytest.mark.parametrize("outputs", ["independent", "shared"])
def test_gradients_make_few_rows_go_further(outputs):
    (X, T, G), (X_new, T_new, _) = waves(25), waves(200, seed=3)
    cascade = ph.Cascade.from_widths([3, 8, 8, 2], dtype="float64", outputs=outputs)
    options = {"optimizer": ph.GaussNewton(AdaptiveAlpha(), shared="all"), "steps": 40, "validation": (X_new, T_new)}
    plain, sloped = (ph.train(cascade, X, T, gradients=gradients, **options) for gradients in (None, G))
    error = np.sum((sloped.cascade(X_new) - T_new) ** 2, axis=1).mean()
    assert sloped.history[-1]["validation_loss"] == pytest.approx(error)
    assert error < 0.1 * plain.history[-1]["validation_loss"]


def test_batches_and_streams_keep_each_row_with_its_slopes(backend, rng):
    cascade, (X, T, G), directions = started([3, 4, 2], backend, "float64"), waves(30), rng.random((30, 3, 3))
    G = with_gaps(G, rng)
    result = ph.train(cascade, X, T, gradients=Slopes(G, directions), batch_size=10, epochs=2, sampler=InOrder())
    cuts = [slice(first, first + 10) for first in (0, 10, 20)]
    batches = [(X[cut], T[cut], None, Slopes(G[cut], directions[cut])) for cut in cuts]
    assert_close(flat(result.cascade), flat(ph.train(cascade, batches, epochs=2).cascade), 1e-9)


def test_a_samplers_weights_and_chosen_rows_reach_the_slopes(rng):
    cascade, (X, T, G), rows = started([3, 4, 2], dtype="float64"), waves(30), np.arange(29, 9, -1)
    sampler = Stratified(np.arange(20) < 3, balance=1)
    source = ArraySource(cascade, X, T, None, slopes=G, rows=rows, sampler=sampler)
    batch = next(source.epoch(np.random.default_rng(0), 0))
    positions, weights = next(sampler.epoch([20], np.random.default_rng(0)))
    chosen = rows[positions]
    expected = ph.GaussNewton().step(cascade, X[chosen], T[chosen], sample_weight=weights, gradients=G[chosen])[0]
    assert_close(flat(ph.GaussNewton().advance(cascade, batch, ph.training.State())[0]), flat(expected), 1e-9)


def test_a_warm_start_takes_gradients():
    cascade, (X, T, G) = ph.Cascade.from_widths([3, 6, 2]), waves(300)
    plain, sloped = (warm_start(cascade, X, T, n_clusters=10, epochs=30, gradients=given) for given in (None, G))
    assert np.linalg.norm(sloped.jacobian(X) - G) < 0.8 * np.linalg.norm(plain.jacobian(X) - G)


@pytest.mark.parametrize("solver", ["primal", "matrix_free"])
@pytest.mark.parametrize(("n_outputs", "gradients"), [(14, False), (6, True)])
def test_several_equations_for_a_row_stay_within_the_memory_limit(solver, n_outputs, gradients):
    cascade, (X, T, G) = started([3, 8, 8, n_outputs], dtype="float64", outputs="shared"), waves(400, n_outputs)
    options = {"gradients": G if gradients else None}

    def step(limit):
        ph.GaussNewton(AdaptiveAlpha(), solver=solver, shared="all", memory_limit=limit).step(cascade, X, T, **options)

    with pytest.raises(ph.MemoryLimitError):
        step(peak_bytes(lambda: step(None)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradients": np.ones((9, 3))}, r"gradients has shape \(9, 3\): give \(9, 2, 3\)"),
        ({"gradients": np.full((9, 2, 3), np.inf)}, "infinite"),
        ({"gradients": np.full((9, 2, 3), 1e300)}, "infinite in float32"),
        ({"gradients": Slopes(np.ones((9, 2, 1)), np.ones((1, 4)))}, r"directions has shape \(1, 4\)"),
        ({"gradients": Slopes(np.ones((9, 2, 1)), np.full((1, 3), np.nan))}, "directions has NaN"),
        ({"gradients": np.ones((9, 2, 3)), "dropout": 0.1}, "dropout"),
        ({"gradients": np.ones((9, 2, 3)), "optimizer": ph.GaussNewton(sample=0.5)}, "sampled"),
    ],
)
def test_bad_gradients_are_named(options, message):
    X, T, _ = waves(9)
    with pytest.raises(ValueError, match=message):
        ph.train(ph.Cascade.from_widths([3, 2]), X, T, **options)
