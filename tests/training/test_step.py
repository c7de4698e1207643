from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import polyharm as ph
from polyharm.backends import heap
from polyharm.testing import TOLERANCE, assert_close, check_optimality, value_jacobian
from polyharm.training import State
from polyharm.training.schedules import AdaptiveAlpha, Constant, RobbinsMonro, ScheduledAlpha
from polyharm.training.solvers import SOLVERS

from ..cases import cases, flat, regression
from ..memory import peak_bytes
from ..oracle import Oracle
from .problems import started

alphas = st.sampled_from([0.3, 2.0, 200.0])
solvers = st.sampled_from(["auto", *SOLVERS])


@given(
    data=st.data(),
    alpha=alphas | st.sampled_from([ph.RelativeAlpha(), ScheduledAlpha(ph.RelativeAlpha(0.2), RobbinsMonro(delay=3))]),
    solver=solvers,
    shared=st.sampled_from(["random", "objective", "all"]),
)
def test_every_solver_meets_the_lagrangian_conditions(backend, data, alpha, solver, shared):
    optimizer, state = ph.GaussNewton(alpha, solver=solver, shared=shared), State(step=4, seed=1, pace=0.8)
    check_optimality(*data.draw(cases(backend)), optimizer, state=state)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("outputs", "rows"), [(2, 9), (6, 9), (3, 150)])
def test_every_output_of_a_shared_cascade_is_an_equation(backend, solver, outputs, rows):
    cascade = started([3, 4, 2, outputs], backend, "float64", outputs="shared")
    check_optimality(cascade, *regression(rows, 3, outputs), ph.GaussNewton(solver=solver, shared="all"))


@dataclass(frozen=True)
class Impostor(ph.GaussNewton):
    """It has one optimizer's settings, and takes another's step."""

    actual: ph.GaussNewton | None = None

    def advance(self, cascade, batch, state):
        if self.actual:
            return self.actual.advance(cascade, batch, state)
        report = super().advance(cascade, batch, state)[1]
        return cascade, replace(report, multipliers=0 * report.multipliers)


@pytest.mark.parametrize(
    "impostor",
    [
        Impostor(2.0, ph.GaussNewton(200.0)),
        Impostor(ph.RelativeAlpha(0.5), ph.GaussNewton(ph.RelativeAlpha(0.75))),
        Impostor(AdaptiveAlpha(1.0), ph.GaussNewton(AdaptiveAlpha(4.0), shared="all"), shared="all"),
        Impostor(2.0, ph.GaussNewton(2.0, shared="random"), shared="objective"),
        Impostor(2.0, ph.GaussNewton(2.0, shared="objective"), shared="all"),
        *(Impostor(2.0, shared=shared) for shared in ("random", "objective", "all")),
    ],
)
def test_the_optimality_check_fails_a_wrong_alpha_wrong_equations_and_no_step(impostor):
    cascade, (X, T) = started([4, 3, 2], outputs="shared"), regression(12)
    check_optimality(cascade, X, T, ph.GaussNewton(impostor.alpha, shared=impostor.shared))
    with pytest.raises(AssertionError, match="differ"):
        check_optimality(cascade, X, T, impostor)


def test_a_relative_alpha_is_its_ratio_times_the_weighted_mean_diagonal(rng):
    cascade, (X, T), weights = started([4, 3, 2], dtype="float64"), regression(30), rng.random(30)
    diagonal = np.sum(value_jacobian(cascade, X) ** 2, axis=2)
    report = ph.GaussNewton(ph.RelativeAlpha(0.3)).step(cascade, X, T, sample_weight=weights)[1]
    assert_close(report.alpha, 0.3 * np.average(diagonal, axis=0, weights=weights), 1e-10)


@given(data=st.data(), alpha=alphas)
def test_the_step_equals_the_papers_equations(backend, data, alpha):
    cascade, X, T = data.draw(cases(backend, outputs=["independent"]))
    oracle = Oracle(cascade)
    beta = oracle.step(oracle.first_basis(torch.tensor(X).double()), torch.tensor(T), alpha)
    stepped, report = ph.GaussNewton(alpha).step(cascade, X, T)
    assert_close(report.multipliers, beta, TOLERANCE[cascade.dtype], floor=1 / alpha)
    assert_close(flat(stepped), torch.cat([layer.Y.flatten() for layer in oracle.layers]), TOLERANCE[cascade.dtype])
    assert report.loss == pytest.approx(((cascade(X) - T) ** 2).sum(1).mean(), rel=1e-4)


@cache
def generic_step(widths, rows):
    """A cascade, a batch, and the values after a step with no tiles and no threads."""
    cascade, (X, T) = started(widths), regression(rows, widths[0], widths[-1])
    generic = ph.Backend(np, name="generic")
    generic.tile_rows = rows
    return cascade, X, T, flat(ph.GaussNewton(5.0, solver="cholesky", tol=1e-5).step(cascade.to(generic), X, T)[0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("widths", "rows"), [((6, 5, 4, 3), 1300), ((3, 4, 1), 2100), ((150, 2, 2), 700)])
def test_tiled_and_threaded_paths_equal_the_generic_one(backend, solver, widths, rows):
    cascade, X, T, expected = generic_step(widths, rows)
    stepped, report = ph.GaussNewton(5.0, solver=solver).step(cascade.to(backend), X, T)
    assert report.solver.residual <= 1e-4
    assert_close(flat(stepped) - flat(cascade), expected - flat(cascade), 2e-3)


def test_a_random_output_is_chosen_for_each_row_by_the_state():
    cascade, (X, T) = started([4, 3, 5], outputs="shared"), regression(200, 4, 5)
    step = ph.GaussNewton(2.0).step
    report = step(cascade, X, T)[1]
    chosen = report.multipliers != 0
    assert (chosen.sum(axis=1) == 1).all()
    assert (chosen.sum(axis=0) > 20).all()
    np.testing.assert_array_equal(step(cascade, X, T)[1].multipliers, report.multipliers)
    assert ((step(cascade, X, T, report.state)[1].multipliers != 0) != chosen).any()


@given(data=st.data(), alpha=alphas | st.just(ph.RelativeAlpha()))
def test_a_weight_counts_as_repeated_rows(backend, data, alpha):
    cascade, X, T = data.draw(cases(backend, outputs=["independent"]))
    weights = np.array(data.draw(st.lists(st.integers(0, 3), min_size=len(X), max_size=len(X)).filter(any)))
    step = ph.GaussNewton(alpha).step
    weighted, repeated = (
        step(cascade, X, T, sample_weight=weights),
        step(cascade, X.repeat(weights, 0), T.repeat(weights, 0)),
    )
    assert_close(flat(weighted[0]), flat(repeated[0]), TOLERANCE[cascade.dtype])
    assert weighted[1].loss == pytest.approx(repeated[1].loss, rel=1e-4)


@pytest.mark.parametrize(("dtype", "size"), [("float32", 8e36), ("float32", 1e-40), ("float64", 1e307)])
def test_weights_of_any_finite_size_work(backend, dtype, size, rng):
    cascade, (X, T), weights = started([4, 3, 2], backend), regression(200), rng.uniform(0.5, 1, 200)
    extreme = (size * weights).astype(dtype)
    # A relative α counts a mean weight only from 1/16 to 16, and SGD follows the mean loss.
    plain = weights / weights.mean() * (16 if size > 1 else 1 / 16)
    for optimizer in (ph.GaussNewton(), ph.SGD(0.1)):
        expected, expected_report = optimizer.step(cascade, X, T, sample_weight=plain)
        stepped, report = optimizer.step(cascade, X, T, sample_weight=extreme)
        assert_close(flat(stepped), flat(expected), 1e-3)
        assert report.loss == pytest.approx(expected_report.loss, rel=1e-3)

    stepped, report = ph.GaussNewton(3 * size).step(cascade, X, T, sample_weight=extreme)
    assert_close(flat(stepped), flat(ph.GaussNewton(3.0).step(cascade, X, T, sample_weight=weights)[0]), 1e-3)
    assert report.alpha / size == pytest.approx([3, 3], rel=1e-5)


def test_a_setting_may_be_a_scalar_of_any_array_library(backend):
    assert ph.GaussNewton(backend.asarray(3.0, "float32")) == ph.GaussNewton(3.0)
    assert ph.SGD(torch.tensor(0.5), memory_limit=torch.tensor(99)) == ph.SGD(0.5, memory_limit=99)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("alpha", [1.0, ph.RelativeAlpha(), AdaptiveAlpha()])
def test_nothing_to_learn_changes_nothing(solver, alpha):
    cascade, (X, T) = started([4, 3, 2]), regression(20)
    stepped, _ = ph.GaussNewton(alpha, solver=solver).step(cascade, X, T, sample_weight=np.zeros(20))
    np.testing.assert_array_equal(flat(stepped), flat(cascade))


def test_a_schedule_divides_alpha():
    optimizer = ph.GaussNewton(ScheduledAlpha(6.0, Constant(3.0)))
    assert optimizer.step(started([4, 2]), *regression(9), State(pace=0.5))[1].alpha.tolist() == [4.0, 4.0]


def test_iterating_gives_way_to_cholesky_and_float32_to_float64(monkeypatch):
    cascade, (X, T) = started([4, 8, 8, 1]), regression(300, 4, 1)
    report = ph.GaussNewton(1e-6, solver="cholesky").step(cascade, X, T)[1]
    assert report.solver.promoted
    assert report.solver.residual <= 1e-4
    monkeypatch.setattr("polyharm.training.gauss_newton.expected_iterations", lambda *_: 4)
    report = ph.GaussNewton(1e-3, solver="cg").step(started([4, 8, 8, 1], dtype="float64"), X, T)[1]
    assert (report.solver.name, report.solver.iterations > 0) == ("cholesky", True)


@pytest.mark.parametrize("solver", ["cholesky", "primal"])
def test_a_failed_factorisation_raises_and_keeps_the_cascade(backend, solver):
    cascade = started([4, 3, 1], backend)
    with pytest.raises(ph.TrainingError, match="Raise alpha") as failure:
        ph.GaussNewton(1e-30, solver=solver).step(cascade, np.ones((40, 4)), np.arange(40.0))
    assert failure.value.cascade is cascade


@pytest.mark.parametrize(
    ("widths", "rows", "limit", "expected"),
    [
        ([8, 32, 32, 1], 50, None, "cholesky"),
        ([2, 2, 1], 20_000, None, "primal"),
        ([30, 30, 1], 3000, 2**24, "matrix_free"),
    ],
)
def test_the_solver_follows_the_shape_and_the_limit(widths, rows, limit, expected):
    report = ph.GaussNewton(1.0, memory_limit=limit).step(started(widths), *regression(rows, widths[0], 1))[1]
    assert report.solver.name == expected


def test_a_peak_does_not_count_the_heaps_room(monkeypatch):
    monkeypatch.setattr(heap._room, "next_renewal", 0.0)
    assert 2**20 <= peak_bytes(lambda: (heap.keep_room(), np.empty(2**20, np.uint8))) < 2**21


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_step_stays_within_its_memory_limit(solver):
    cascade, (X, T) = started([10, 16, 16, 8]), regression(1500, 10, 8)
    assert peak_bytes(lambda: ph.GaussNewton(5.0, solver=solver, memory_limit=2**26).step(cascade, X, T)) < 2**26


def test_a_job_that_cannot_fit_is_refused_before_it_allocates():
    cascade, X = started([4, 64, 1]), np.zeros((200_000, 4))

    def attempt():
        with pytest.raises(ph.MemoryLimitError, match=r"200000 rows.*MiB.*batch size.*solver='auto'"):
            ph.GaussNewton(1.0, solver="cholesky").step(cascade, X, X[:, 0])

    assert peak_bytes(attempt) < 2**20


def test_prediction_memory_does_not_follow_the_rows():
    cascade, X = started([20, 64, 64, 1]), np.zeros((400_000, 20))
    assert peak_bytes(lambda: cascade(X)) < peak_bytes(lambda: cascade(X[:50_000])) + 3 * 4 * len(X) + 2**23


def test_flat_targets_mean_one_output_and_never_broadcast():
    X, T = regression(2, 4, 1)
    step, cascade = ph.GaussNewton(1.0).step, started([4, 1])
    np.testing.assert_array_equal(flat(step(cascade, X, T[:, 0])[0]), flat(step(cascade, X, T)[0]))
    with pytest.raises(ValueError, match=r"T has shape \(2,\): give \(2, 2\)"):
        step(started([4, 2]), X, T[:, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[0, np.nan]]}, "X has NaN or infinity in row 0, column 1"),
        ({"T": [np.inf]}, "T has NaN or infinity"),
        ({"X": [[1e20, 0]]}, "norm of row 0 of X overflows"),
        ({"X": np.ones((0, 2)), "T": []}, "no rows"),
        ({"sample_weight": [-1]}, "negative"),
        ({"sample_weight": [1, 1]}, r"give \(1,\)"),
    ],
)
def test_bad_batches_are_named(backend, change, message):
    with np.errstate(all="ignore"), pytest.raises(ValueError, match=message):
        ph.GaussNewton(1.0).step(started([2, 2, 1], backend), **({"X": [[0.0, 1.0]], "T": [1.0]} | change))


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0}, {"alpha": -1.0}, {"alpha": np.nan}, {"loss": "l2"}, {"solver": "lu"}, {"tol": 0}, {"sample": 2}],
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is"):
        ph.GaussNewton(**options)
