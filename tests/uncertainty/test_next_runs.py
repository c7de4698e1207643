"""`ph.suggest`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.integrate import quad
from scipy.spatial.distance import pdist
from scipy.stats import norm

import polyharm as ph
from polyharm.next_runs.optimising import _log_mean_excess

RNG = np.random.default_rng(0)
X, NEW, BOX = RNG.random((30, 2)), RNG.random((500, 2)), [(0, 1), (0, 1)]
BEST = np.array([0.3, 0.7])


def bowl(rows):
    return np.sum((rows - BEST) ** 2, axis=1) - 0.1 * np.cos(6 * (rows[:, 0] - BEST[0]))


def fit(rows, y):
    return ph.CascadeRegressor(effort=0.05, random_state=0).fit(rows, y)


def fit_with_failures(rows, failed):
    """It is also saved and opened."""
    return pickle.loads(pickle.dumps(fit(np.r_[rows, failed], np.r_[bowl(rows), np.full(len(failed), np.nan)])))


@pytest.fixture(scope="module")
def model():
    return fit(X, bowl(X))


@pytest.mark.parametrize("z", [-8.0, -1.0, 0.0, 0.5, 6.0])
def test_the_expected_improvement_is_its_integral(z):
    expected = quad(lambda gain: gain * norm.pdf(gain - z), 0, 20, epsabs=0)[0]
    assert _log_mean_excess(np.array([z])) == pytest.approx(np.log(expected), abs=1e-6)


def test_exploring_spreads_a_batch_over_the_empty_part():
    rows = X * [0.5, 1]
    picks = ph.suggest(ph.PolyharmonicSpline(0).fit(rows, bowl(rows)), 6, BOX, random_state=0)
    assert picks.shape == (6, 2)
    assert np.mean(picks[:, 0] > 0.55) > 0.8
    assert pdist(picks).min() > 0.15


def test_exploring_lowers_errors_in_the_outputs_units_unless_the_logarithm_was_asked_for(backend):
    y = np.exp(8 * X[:, 0] + np.sin(9 * X[:, 1] * X[:, 0]))
    model = ph.CascadeRegressor(effort=0.05, target_transform="log", random_state=0).fit(X, y).to(backend)
    relative = ph.suggest(model, 6, BOX, random_state=0)
    absolute = ph.suggest(model.set_params(target_transform="auto"), 6, BOX, random_state=0)
    assert relative[:, 0].mean() < 0.65 < absolute[:, 0].mean()


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
def test_optimising_finds_the_optimum_and_repeats_nothing(goal, sign):
    picks = ph.suggest(fit(X, sign * bowl(X)), 3, BOX, goal=goal, random_state=0)
    assert picks[0] == pytest.approx(BEST, abs=0.01)
    assert pdist(np.r_[picks, X]).min() > 0


def test_a_run_at_the_optimum_in_a_corner_is_not_made_again():
    rows = np.r_[X, [[0, 0]]]
    picks = ph.suggest(fit(rows, rows.sum(axis=1)), 2, BOX, goal="minimize", random_state=0)
    assert pdist(np.r_[picks, rows]).min() > 0


def test_a_seed_fixes_the_picks_and_bounds_hold(model):
    first, second = (ph.suggest(model, 3, [(0.2, 0.4), (0.5, 0.5)], random_state=3) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert ((first >= [0.2, 0.5]) & (first <= [0.4, 0.5])).all()
    by_default = ph.suggest(model, 3)
    assert ((by_default >= X.min(axis=0)) & (by_default <= X.max(axis=0))).all()


@pytest.mark.parametrize("goal", ["explore", "minimize"])
def test_picks_keep_away_from_where_runs_fail(goal):
    rows = np.random.default_rng(1).random((80, 2))
    fails = rows[:, 1] > 0.6
    model = fit(rows[~fails], bowl(rows[~fails]))
    assert ph.suggest(model, 4, BOX, goal=goal, random_state=0)[:, 1].max() > 0.65
    model = fit_with_failures(rows[~fails], rows[fails])
    assert ph.suggest(model, 4, BOX, goal=goal, random_state=0)[:, 1].max() < 0.63


def test_a_failed_run_is_never_picked_and_a_made_one_only_last():
    candidates = np.r_[NEW[:3], NEW[:6], X[:1]]
    failed = fit_with_failures(X, NEW[:3])
    for goal in ("explore", "minimize"):
        picks = ph.suggest(failed, 4, candidates=candidates, goal=goal, random_state=0)
        assert sorted(picks[:3].tolist()) == sorted(NEW[3:6].tolist())
        assert picks[3].tolist() == X[0].tolist()
    with pytest.raises(ValueError, match="only 4 candidates"):
        ph.suggest(failed, 5, candidates=candidates)


@pytest.mark.parametrize("library", [pd, pl])
def test_candidates_may_be_a_table_with_categories(library):
    def table(rows):
        kinds = np.resize(["steel", "brass"], len(rows)).tolist()
        return library.DataFrame({"u": rows[:, 0], "v": rows[:, 1], "metal": kinds})

    model = fit(table(X), bowl(X) + np.resize([0, -1], 30))
    picks = ph.suggest(model, 2, candidates=table(NEW), goal="minimize", random_state=0)
    assert isinstance(picks, library.DataFrame)
    assert next(iter(picks["u"])) == NEW[1::2][np.argmin(bowl(NEW[1::2])), 0]
    with pytest.raises(ValueError, match=r"'metal'.*Give candidates"):
        ph.suggest(model, 2)


@pytest.mark.parametrize("goal", ["explore", "minimize"])
def test_picks_stay_on_the_backend(model, backend, goal):
    picks = ph.suggest(model.to(backend), 2, candidates=backend.asarray(NEW[:50], "float64"), goal=goal, random_state=0)
    assert backend.owns(picks)
    expected = ph.suggest(model, 2, candidates=NEW[:50], goal=goal, random_state=0)
    np.testing.assert_array_equal(backend.to_host(picks)[0], expected[0])


def test_bounds_on_the_backend_give_picks_there(model, backend):
    assert backend.owns(ph.suggest(model.to(backend), 1, backend.asarray(BOX, "float64")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": [(0, 1)]}, r"give \(2, 2\)"),
        ({"bounds": [(1, 0), (0, 1)]}, "least value first"),
        ({"bounds": BOX, "candidates": NEW}, "not both"),
        ({"goal": "best"}, "choose one of"),
        ({"n": 10**6}, "at most 500"),
    ],
)
def test_bad_arguments_are_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        ph.suggest(model, **{"n": 2} | arguments)


def test_several_outputs_can_be_explored_but_not_optimised():
    spline = ph.PolyharmonicSpline(0).fit(X, X**2)
    assert ph.suggest(spline, 2, candidates=NEW).shape == (2, 2)
    with pytest.raises(ValueError, match="several outputs"):
        ph.suggest(spline, 2, goal="minimize")
