"""The default regressor on either side of its sizes, and on designs whose held-out rows are easier than queries."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from polyharm.learners.learner import Brief
from polyharm.learners.spline import Spline
from polyharm.learners.training_set import TrainingSets
from polyharm.selection.folds import folds_for

from ..estimators.helpers import coverage, regressor, rms
from ..tasks import task_of

QUICK = {"learners": ["linear", "spline"]}


def wave(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]


@pytest.mark.parametrize("n_targets", [6, 7, 13])
def test_unrelated_exact_targets_are_each_met_closely_however_many(rng, n_targets):
    X, frequencies = rng.random((260, 2)), rng.uniform(-4, 4, (2, n_targets))
    y = np.sin(X @ frequencies + np.arange(n_targets))
    assert rms(regressor(**QUICK).fit(X[:60], y[:60]).predict(X[60:]) - y[60:]) < 2e-3


@pytest.mark.parametrize("n_columns", [150, 321])
def test_idle_columns_do_not_hide_the_few_that_act(rng, n_columns):
    X = rng.random((500, n_columns))
    y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2
    assert rms(regressor(**QUICK).fit(X[:300], y[:300]).predict(X[300:]) - y[300:]) < 0.02


def test_a_flag_is_learned_as_well_as_a_boolean_as_it_is_as_a_number(rng):
    table = pd.DataFrame(rng.random((300, 3))).add_prefix("x").assign(flag=rng.random(300) < 0.5)
    y = wave(table.to_numpy(float)) * (1 + table.flag.to_numpy())
    errors = [
        rms(regressor(**QUICK).fit(X[:100], y[:100]).predict(X[100:]) - y[100:]) for X in (table, table.astype(float))
    ]
    assert errors[0] < 1.5 * errors[1]


def test_a_factorial_design_is_tame_between_its_levels(rng):
    def truth(X):
        return np.abs(X[:, 0] - 0.4) + np.sin(7 * X[:, 1]) * X[:, 2] + np.exp(-8 * (X[:, 3] - 0.5) ** 2)

    grid, new = np.array(list(product(np.linspace(0, 1, 4), repeat=4))), rng.random((500, 4))
    assert rms(regressor(**QUICK).fit(grid, truth(grid)).predict(new) - truth(new)) < 0.7 * truth(new).std()


@pytest.mark.parametrize("bad", [-9999.0, 40.0])
def test_one_bad_run_stays_local(rng, bad):
    X, new = rng.random((80, 3)), rng.random((500, 3))
    errors = regressor(effort=0.3).fit(X, np.r_[bad, wave(X[1:])]).predict(new) - wave(new)
    assert np.abs(errors).max() < abs(bad)
    assert np.median(np.abs(errors)) < 0.05


def test_repeated_stations_that_disagree_are_not_taken_for_steep_slopes(rng):
    def height(X):
        return np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1])

    stations, new = np.tile(rng.random((80, 2)), (2, 1)) + 1e-6 * rng.standard_normal((160, 2)), rng.random((500, 2))
    model = regressor(effort=0.3).fit(stations, height(stations) + 0.05 * rng.standard_normal(160))
    assert rms(model.predict(new) - height(new)) < 0.06
    assert coverage(model, new, height(new) + 0.05 * rng.standard_normal(500)) > 0.8


def test_a_warm_start_on_more_runs_is_a_new_fit(rng):
    X, new = rng.random((80, 3)), rng.random((500, 3))
    warm = regressor(warm_start=True).fit(X[:30], wave(X[:30])).fit(X, wave(X))
    np.testing.assert_array_equal(warm.predict(new), regressor().fit(X, wave(X)).predict(new))


def test_a_design_drawn_in_a_columns_logarithm_needs_no_help(rng):
    unit = rng.random((550, 3))
    X, y = 10 ** (2 * unit), wave(unit)
    by_hand, raw = (rms(regressor().fit(rows[:50], y[:50]).predict(rows[50:]) - y[50:]) for rows in (unit, X))
    assert raw < max(3 * by_hand, 0.01)


def test_a_setting_from_one_row_of_each_cluster_is_judged_as_such(rng):
    """Retuned on all rows, its folds would have the small errors within clusters that it lacks."""
    X = rng.uniform(-1, 1, (30, 3))[rng.integers(30, size=300)] + rng.normal(0, 0.02, (300, 3))
    task = task_of(X, np.sin(9 * X[:, 0]) * np.cos(8 * X[:, 1] + 7 * X[:, 2]), effort=0.2)
    folds = folds_for(task)
    brief = Brief(task, folds, TrainingSets(task, folds))
    _, (whole_search,) = Spline(thins=True).learn(brief)
    (candidate,), _ = whole_search.learn(brief)
    (kriging,), is_within = candidate.findings.memo, ~folds.clusters.is_whole[folds.held_positions]
    own_errors = kriging.process.left_out_residuals(kriging.process.data.values[0])
    held_errors = (candidate.held_out - folds.targets)[is_within]
    assert np.median(np.abs(held_errors)) > 0.3 * np.quantile(np.abs(own_errors), 0.25)


def test_a_spline_is_not_judged_between_the_levels_of_a_category(rng):
    place, is_north = rng.uniform(-1, 1, 500), rng.random(500) < 0.5
    table = pd.DataFrame({"place": place, "site": np.where(is_north, "north", "south")})
    y = np.sin(2 * place) + 1.5 * is_north
    model = regressor(effort=0.2).fit(table[:300], y[:300])
    assert rms(model.predict(table[300:]) - y[300:]) < 1e-5
