"""A predictor's outputs and derivatives, for every kind of term and output map."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtri

import polyharm as ph
from polyharm.features.columns import Columns
from polyharm.features.columns.column import Column
from polyharm.features.columns.encoding import Encoding, Feature
from polyharm.features.scaling import Scaling
from polyharm.predictor.predictor import Predictor
from polyharm.splines import fit_exact
from polyharm.terms.merging import merged
from polyharm.terms.output_map import OutputMap
from polyharm.terms.stacking import stacked
from polyharm.terms.term import summed
from polyharm.terms.terms import CascadeTerm, SplineTerm
from polyharm.testing import assert_close

from ..memory import peak_bytes
from . import models
from .models import NUMPY

KINDS = ["cascade", "spline", "linear", "trees"]


def differences(function, rows, step=1e-5):
    steps = step * np.eye(rows.shape[1])
    return np.stack([(function(rows + each) - function(rows - each)) / (2 * step) for each in steps], axis=-1)


@pytest.mark.parametrize("link", ["linear", "warped", "exponential"])
def test_derivatives_match_differences(backend, link, rng):
    on_host, rows = models.predictor(rng, KINDS, link), rng.random((5, 4))
    predictor, jacobian = on_host.to(backend), differences(on_host.outputs, rows)
    assert_close(predictor.jacobian(rows), jacobian, 1e-6)
    assert_close(predictor.hessian(rows), differences(on_host.jacobian, rows), 1e-6)
    cotangent = rng.random(jacobian.shape[:2])
    assert_close(predictor.vjp(rows)[1](cotangent), np.einsum("rs,rsn->rn", cotangent, jacobian), 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_hessian_takes_no_memory_for_a_categorys_levels(kind, rng):
    levels = [Feature("level", 1, 0.0, level) for level in range(400)]
    kinds = {1: Column("category", tuple(map(str, range(400))))}
    columns = Columns(2, None, kinds, Encoding.of([Feature("value", 0, 0.0), *levels]))
    predictor, rows = models.predictor(rng, [kind], columns=columns), np.c_[rng.random(48), np.arange(48)]
    step = np.array([1e-5, 0])
    expected = (predictor.jacobian(rows + step) - predictor.jacobian(rows - step))[..., 0] / 2e-5
    hessian = predictor.hessian(rows)
    assert_close(hessian[..., 0, 0], expected, 1e-5)
    assert np.isnan(hessian[..., 1, :]).all()
    assert np.isnan(hessian[..., :, 1]).all()
    assert peak_bytes(lambda: predictor.hessian(rows)) < 48 * 400**2 * 8  # half of one by all columns


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_every_derivative_refuses_a_row_that_is_not_finite(kind, bad, rng):
    predictor = models.predictor(rng, [kind])
    if kind == "linear":
        plain = Scaling.linear(np.zeros(4), np.ones(4))
        function = replace(predictor.terms[0].function, slopes=np.ones((4, 2)))
        predictor = replace(predictor, terms=(replace(predictor.terms[0], scaling=plain, function=function),))
    for method in (predictor.outputs, predictor.jacobian, predictor.hessian):
        with pytest.raises(ValueError, match="NaN or infinity in column 1, row 0"):
            method(np.array([[0.0, bad, 0.0, 0.0]]))


@pytest.mark.parametrize("first", [ph.Joined, ph.Points, ph.Octahedron])
@pytest.mark.parametrize("outputs", ["independent", "shared"])
def test_members_with_the_same_points_give_their_sum_as_one_batch(backend, first, outputs, rng):
    scaling, rows = models.scaling(rng, 4), rng.random((7, 4))
    one, other = (models.cascade(rng, 6, outputs, "float32", first) for _ in range(2))
    twin = pickle.loads(pickle.dumps(one.with_values([values * rng.random(values.shape) for values in one.values])))
    pairs = (scaling, one), (scaling, twin), (scaling, other), (scaling.mixed(0.7), one)
    members = [CascadeTerm(*pair, rng.random((2, 3))).to(backend) for pair in pairs]
    with backend.scope():
        summands = stacked(members)
        assert len(summands) == (2 if first is ph.Octahedron else 3)  # other points or other inputs keep one apart
        for dtype, tolerance in [("float32", 1e-4), ("float64", 1e-10)]:
            assert_close(summed(summands, rows, dtype), summed(members, rows, dtype), tolerance)


def test_chunks_keep_to_a_memory_limit(rng):
    predictor, rows = models.predictor(rng, KINDS), rng.random((6000, 4))
    limited = predictor.within(2**19)
    assert_close(limited.outputs(rows), predictor.outputs(rows), 1e-9)
    assert peak_bytes(lambda: limited.outputs(rows)) < 2**19 < peak_bytes(lambda: predictor.outputs(rows))


WARPED = OutputMap(np.array([2.0, 3.0, 4.0]), np.array([5.0, 6.0, 7.0]), False, "float32", warps=np.array([1, 0, -0.5]))


def test_a_warp_is_undone_exactly_and_is_the_identity_at_zero(rng):
    sums = rng.uniform(-5, 5, (50, 3))
    outputs = WARPED.apply(sums, NUMPY, "float64")
    assert_close(outputs[:, 0], 2 * np.exp(sums[:, 0]) + 5, 1e-14)
    assert_close(outputs[:, 1], 3 * sums[:, 1] + 6, 1e-14)
    assert_close(WARPED.standardised(outputs, NUMPY), sums, 1e-12)


def test_a_warp_stays_finite_and_rising_far_from_the_data():
    outputs = WARPED.apply(np.outer([-1e9, -1e3, 0, 1e3, 1e9], np.ones(3)), NUMPY, "float32")
    assert np.isfinite(outputs).all()
    assert (np.diff(outputs, axis=0) >= 0).all()


@pytest.mark.parametrize("spread", [0.01, 0.5, 2.0])
def test_intervals_hold_nine_tenths_of_warped_errors(spread):
    sums, spreads = np.full((1, 3), 0.3), np.full((1, 3), spread)
    draws = WARPED.apply(sums + spreads * ndtri(np.linspace(0, 1, 2001)[1:-1, None]), NUMPY, "float64")
    errors = np.abs(draws - WARPED.apply(sums, NUMPY, "float64"))
    covered = np.mean(errors < 1.645 * WARPED.deviations(spreads, sums, NUMPY), axis=0)
    np.testing.assert_allclose(covered, 0.9, atol=0.012)
    quantiles = WARPED.quantiles(spreads, sums, np.tile(ndtri([0.05, 0.95]), (1, 3, 1)), NUMPY)[0]
    np.testing.assert_allclose(np.mean(draws[..., None] < quantiles, axis=0), [[0.05, 0.95]] * 3, atol=0.001)


def test_warps_survive_a_record(rng):
    predictor, rows = models.predictor(rng, ["linear"], "warped"), rng.random((3, 4))
    assert_close(Predictor.from_record(predictor.record(), NUMPY).outputs(rows), predictor.outputs(rows), 0)


def test_splines_that_share_only_their_scaling_are_summed_apart(rng):
    points, scaling = rng.random((30, 2)), Scaling.linear(np.zeros(2), np.ones(2))
    splines = [fit_exact(points, rng.random((30, 1)), metric=metric) for metric in ([1, 1], [1, 1], [1, 5])]
    terms, rows = [SplineTerm(scaling, spline) for spline in splines], rng.random((9, 2))
    assert len(merged(terms)) == 2
    assert_close(summed(merged(terms), rows, "float64"), summed(terms, rows, "float64"), 1e-9)
