"""Levenberg–Marquardt: `GaussNewton(AdaptiveAlpha())`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polyharm as ph
from polyharm.testing import assert_close, check_optimality
from polyharm.training import State
from polyharm.training.losses import LOSSES, Squared
from polyharm.training.schedules import AdaptiveAlpha, Constant, ScheduledAlpha
from polyharm.training.solvers import SOLVERS
from polyharm.training.step.batch import Pass
from polyharm.training.step.problem import LinearProblem

from ..cases import cases, flat, regression
from .problems import started, targets_for

X, T = regression(120, 3, 2)


def adaptive(ratio=1.0, **options):
    return ph.GaussNewton(AdaptiveAlpha(ratio), **({"shared": "all"} | options))


def start(**options):
    return started([3, 6, 6, 2], dtype="float64", **options)


def losses(cascade):
    return np.mean((cascade(X) - T) ** 2, axis=0)


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    def counted(*arguments, **options):
        calls.append(None)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)
    return calls


@given(
    data=st.data(),
    ratio=st.sampled_from([1.0, 0.01]),
    solver=st.sampled_from(["auto", *SOLVERS]),
    shared=st.sampled_from(["objective", "all"]),
)
def test_the_step_meets_the_lagrangian_conditions(backend, data, ratio, solver, shared):
    check_optimality(*data.draw(cases(backend)), adaptive(ratio, solver=solver, shared=shared))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("memory_limit", [None, 1_700_000])
def test_each_copy_takes_its_first_alpha_that_lowers_its_loss(solver, memory_limit):
    cascade, state = start(), State(ratios=(1e-7, 1.0))
    optimizer = adaptive(solver=solver, tol=1e-9, memory_limit=memory_limit)
    stepped, report = optimizer.step(cascade, X, T, state)

    tries = []
    for copy, ratio in enumerate(state.ratios):
        for n_tries in range(1, 20):  # noqa: B007
            tried = ph.GaussNewton(ph.RelativeAlpha(ratio), solver="cholesky", tol=1e-6).step(cascade, X, T)[0]
            if losses(tried)[copy] < losses(cascade)[copy]:
                break
            ratio *= 4
        tries.append(n_tries)
        assert report.state.ratios[copy] == pytest.approx(ratio / 2.5)
        assert_close(stepped(X)[:, copy], tried(X)[:, copy], 1e-5)
    assert tries[0] > tries[1] == 1
    assert (report.loss, report.new_loss) == pytest.approx((losses(cascade).sum(), losses(stepped).sum()))


def test_a_copy_that_cannot_improve_stays_while_the_other_moves(backend):
    cascade = start(backend=backend)
    targets = np.c_[cascade(X)[:, 0], T[:, 1]]
    result = ph.train(cascade, X, targets, optimizer=adaptive(), steps=4)
    assert_close(result.cascade(X)[:, 0], targets[:, 0], 1e-12)
    assert losses(result.cascade)[1] < 0.5 * losses(cascade)[1]


class Misleading(Squared):
    """The first output's gradient points uphill."""

    def evaluate(self, xp, outputs, targets):
        terms = super().evaluate(xp, outputs, targets)
        return terms._replace(gradient=terms.gradient * [-1, 1])


def test_a_copy_that_gives_up_is_restored_and_not_tried_again(monkeypatch):
    cascade, passes, counts = start(), count_calls(monkeypatch, Pass, "__init__"), []
    options = {"optimizer": adaptive(loss=Misleading()), "callbacks": [lambda _: counts.append(len(passes))]}
    result = ph.train(cascade, X, T, steps=3, **options)
    for before, after in zip(cascade.packages, result.cascade.packages, strict=True):
        np.testing.assert_array_equal(after.weights[0], before.weights[0])
    assert result.state.ratios[0] == 1 > result.state.ratios[1]
    assert counts[0] > 10 > counts[-1] - counts[0]


@pytest.mark.parametrize("memory_limit", [None, 7_500_000])
def test_copies_in_several_groups_retry_as_they_would_alone(memory_limit):
    cascade, (rows, targets) = started([3, 6, 6, 4], dtype="float64"), regression(300, 3, 4)
    ratios, optimizer = (1.0, 1e-7, 1.0, 1.0), adaptive(solver="cholesky", memory_limit=memory_limit)
    stepped, report = optimizer.step(cascade, rows, targets, State(ratios=ratios))
    for copy, ratio in enumerate(ratios):
        alone = ph.Cascade(ph.Package(p.constellation, p.values[copy]) for p in cascade.packages)
        expected, expected_report = adaptive(ratio, solver="cholesky").step(alone, rows, targets[:, copy])
        assert report.state.ratios[copy] == expected_report.state.ratios[0]
        assert_close(stepped(rows)[:, copy], expected(rows)[:, 0], 1e-7)
    assert report.state.ratios[1] > 1e-7


@pytest.mark.parametrize("outputs", ["independent", "shared"])
def test_it_fits_far_closer_than_a_fixed_ratio(outputs):
    fixed, fitted = (
        losses(ph.train(start(outputs=outputs), X, T, optimizer=optimizer, steps=60).cascade).sum()
        for optimizer in (ph.GaussNewton(shared="all"), adaptive())
    )
    assert fitted < 0.02 * fixed


@pytest.mark.parametrize("loss", LOSSES)
def test_every_weighted_loss_falls_at_every_step(backend, loss, rng):
    options = {"optimizer": adaptive(1e-5, loss=loss), "sample_weight": rng.random(len(X)), "steps": 8}
    with np.errstate(all="ignore"):  # a rejected try may overflow
        result = ph.train(start(backend=backend), X, targets_for(loss, 2 * T), **options)
    history = [record["loss"] for record in result.history]
    assert (np.diff(history) < 0).all()
    assert history[-1] < 0.7 * history[0]
    if not LOSSES[loss].separable:
        assert len(set(result.state.ratios)) == 1


def test_a_run_is_its_steps():
    cascade, state = start(), None
    result = ph.train(cascade, X, T, optimizer=adaptive(1e-4), steps=6)
    for _ in range(6):
        cascade, report = adaptive(1e-4).step(cascade, X, T, state)
        state = report.state
    assert state == result.state
    assert_close(flat(result.cascade), flat(cascade), 1e-7)


@pytest.mark.parametrize(("solver", "gram"), [("cholesky", "dual_gram"), ("primal", "primal_gram")])
def test_retries_share_a_gram_matrix_and_a_try_serves_the_next_step(monkeypatch, solver, gram):
    cascade = started([3, 6, 6, 1], dtype="float64")
    grams, passes = count_calls(monkeypatch, LinearProblem, gram), count_calls(monkeypatch, Pass, "__init__")
    result = ph.train(cascade, X, T[:, 0], optimizer=adaptive(1e-7, solver=solver), steps=9, recover=True)
    retries = round(np.log(result.state.ratios[0] / 1e-7 * 2.5**9) / np.log(4))
    assert retries > 2
    assert len(grams) == 9
    assert len(passes) == 2 + 9 + retries  # the probe's and the first step's, then one for each try


def test_it_iterates_while_that_is_cheap_and_gives_way_once():
    cascade, (rows, targets) = started([6, 10, 10, 10, 1], dtype="float64"), regression(1500, 6, 1)
    early = adaptive().step(cascade, rows, targets)[1]
    assert early.solver.name == "matrix_free"
    too_hopeful = adaptive().step(cascade, rows, targets, State(ratios=(1e-7,), preconditioned_share=1e-4))[1]
    assert too_hopeful.state.ratios[0] > 1e-7
    assert too_hopeful.solver[:2] == ("primal", 0), "a retry uses the matrix that the first try formed"
    assert too_hopeful.state.preconditioned_share > 1e-3


@pytest.mark.parametrize("solver", ["cholesky", "primal"])
def test_an_unsolvable_system_is_a_rejection(backend, solver):
    cascade, rows, targets = started([4, 3, 1], backend), np.ones((40, 4)), np.arange(40.0) / 40
    report = adaptive(1e-30, solver=solver).step(cascade, rows, targets)[1]
    assert report.new_loss < report.loss


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_run_ends_at_the_least_squares_solution(dtype):
    cascade = ph.Cascade.from_widths([3, 2], dtype=dtype)
    result = ph.train(cascade, X, T, optimizer=adaptive(), steps=500)
    assert result.stopped == "converged"
    basis = cascade.packages[0].constellation.basis(X)
    assert_close(result.cascade(X), basis @ np.linalg.lstsq(basis, T)[0], {"float32": 3e-3, "float64": 1e-6}[dtype])


def test_a_batch_with_nothing_to_learn_keeps_the_ratios_and_the_run_goes_on():
    batches = [(X, T, np.zeros(len(X)))] * 101 + [(X, T)]
    result = ph.train(ph.Cascade.from_widths([3, 2]), batches, optimizer=adaptive())
    assert (result.stopped, result.state.ratios) == ("data", (0.4, 0.4))


def test_what_it_cannot_serve_is_refused():
    with pytest.raises(ValueError, match="shared='all' or 'objective'"):
        adaptive(shared="random").step(start(outputs="shared"), X, T)
    with pytest.raises(ValueError, match="every row"):
        adaptive(sample=0.5)
    with pytest.raises(ValueError, match="alone"):
        ScheduledAlpha(AdaptiveAlpha(), Constant())
    with pytest.raises(ValueError, match="number of copies"):
        adaptive().step(start(), X, T, State(ratios=(1.0,)))


@pytest.mark.parametrize(("outputs", "with_slopes"), [("independent", False), ("shared", False), ("shared", True)])
def test_acceleration_converges_further_in_the_same_steps(backend, outputs, with_slopes):
    X = np.random.default_rng(0).uniform(-0.4, 0.4, (30 if with_slopes else 120, 2))
    mix = np.array([[4.0, -2.0], [3.0, 5.0]])
    slopes = np.cos(X @ mix)[:, :, None] * mix.T if with_slopes else None

    def final_loss(accelerated):
        cascade = ph.Cascade.from_widths([2, 5, 5, 2], outputs=outputs, dtype="float64", backend=backend)
        optimizer = ph.GaussNewton(AdaptiveAlpha(accelerated=accelerated), shared="all")
        run = ph.train(cascade, X, np.sin(X @ mix), gradients=slopes, optimizer=optimizer, batch_size=len(X), steps=30)
        return run.history[-1]["loss"]

    assert final_loss(True) < 0.3 * final_loss(False)
