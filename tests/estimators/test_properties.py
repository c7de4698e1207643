"""What every default fit must do, on tasks that Hypothesis draws. Only the public API is used.

A few small tasks run by default, the same each time. POLYHARM_TEST_TASKS=N draws N fresh ones of up to 6,000 rows for
the regressor, and a share of N for each other test. A failure prints its `Recipe`, which `@example` repeats.
"""

import math
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

import polyharm as ph
from polyharm.testing import assert_close, check_input_derivatives

from .helpers import rms
from .tasks import Recipe, recipes, task_of, with_classes, with_indicators, with_junk

pytestmark = pytest.mark.hypothesis  # some tests draw their tasks in an inner function

N_FRESH_TASKS = int(os.environ.get("POLYHARM_TEST_TASKS", 0))
MOST_ROWS = 6000 if N_FRESH_TASKS else 300
#: What each estimator can't be given. A spline takes complete coordinates, in one unit.
LIMITS = {
    ph.CascadeRegressor: {},
    ph.CascadeClassifier: {"n_outputs": [1]},
    ph.PolyharmonicSpline: {
        "n_columns": [1, 2, 2, 2, 3, 3, 4, 8],
        "same_units": [True],
        "n_levels": [0],
        "missing": [0],
    },
}


def on_tasks(estimator, quick, share, most_rows=MOST_ROWS, **choices):
    """Gives a test a `recipe`: for each of the `quick` seeds, or for a `share` of the fresh tasks."""
    if N_FRESH_TASKS:
        count = math.ceil(share * N_FRESH_TASKS)
        seeds = st.randoms(use_true_random=True).map(lambda generator: generator.getrandbits(32))
    else:
        count, seeds = len(quick), st.sampled_from(quick)
    # Shrinking a failure would take hundreds of fits.
    options = settings(max_examples=count, derandomize=not N_FRESH_TASKS, phases=[Phase.explicit, Phase.generate])
    drawn = given(recipe=recipes(seeds, most_rows, **LIMITS[estimator] | choices))
    return lambda test: options(drawn(test))


def fitted(estimator, recipe, task):
    model = estimator() if estimator is ph.PolyharmonicSpline else estimator(effort=recipe.effort, random_state=0)
    return model.fit(task.X, task.y, **task.arguments)


def answers(model, rows):
    if isinstance(model, ph.CascadeClassifier):
        return model.predict_proba(rows)
    return np.array(model.predict(rows, return_std=True))


def predictions_of(peer, task):
    """A scikit-learn regressor's, from indicators of the levels and columns that are filled and standardised."""
    table = pd.concat([pd.DataFrame(task.X), pd.DataFrame(task.X_new)], ignore_index=True)
    table = pd.get_dummies(table, dtype=float)
    matrix = StandardScaler().fit_transform(table.fillna(table.median()).to_numpy())
    return peer.fit(matrix[: len(task.y)], task.y).predict(matrix[len(task.y) :])


def ridge():
    return RidgeCV(np.logspace(-4, 4, 9))


def assert_accurate(predictions, task):
    """At most twice ridge's error, and below the mean's if a simple peer shows that there is a signal."""
    assert predictions.shape == task.y_new.shape
    error, error_of_mean = rms(predictions - task.y_new), rms(task.y.mean(axis=0) - task.y_new)
    error_of_ridge = rms(predictions_of(ridge(), task) - task.y_new)
    assert error <= 2 * error_of_ridge + 1e-4
    error_of_neighbours = rms(predictions_of(KNeighborsRegressor(), task) - task.y_new)
    if min(error_of_ridge, error_of_neighbours) < 0.8 * error_of_mean:
        assert error < error_of_mean


def assert_intervals_cover(model, task):
    """90% intervals hold most new rows. Few rows say little about the errors, so less is asked of them."""
    predictions, deviations = model.predict(task.X_new, return_std=True)
    assert np.isfinite(deviations).all()
    coverage = np.mean(np.abs(predictions - task.y_new) <= 1.645 * deviations + 1e-9)
    assert coverage >= 0.75 - len(task.y) ** -0.5
    assert np.median(deviations / task.y.std(axis=0)) < 10


def assert_survives_saving(model, rows, folder):
    ph.save(model, folder / "model")
    for copy in (ph.load(folder / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(answers(copy, rows), answers(model, rows))


def assert_sound_regression(estimator, recipe, folder):
    task = task_of(recipe)
    model = fitted(estimator, recipe, task)
    check_input_derivatives(model, task.X_new[:3])
    assert_survives_saving(model, task.X_new[:20], folder)
    assert_accurate(model.predict(task.X_new), task)
    assert_intervals_cover(model, task)


@on_tasks(ph.CascadeRegressor, quick=range(1, 7), share=1)
@example(recipe=Recipe(1000, 1, noise=0.4, n_levels=2, effort=0.2))
@example(recipe=Recipe(200, 2, n_outputs=30, noise=0.1, n_levels=31, effort=0.2))
@example(recipe=Recipe(81, 4, layout="grid"))
@example(recipe=Recipe(180, 4, layout="crossed", effort=0.2))
@example(recipe=Recipe(180, 2, layout="twins", noise=0.4, effort=0.2))
@example(recipe=Recipe(90, 170, layout="twins", noise=0.4, n_levels=2, weights=True, effort=0.2, seed=107848344))
def test_a_default_regressor_is_sound(tmp_path, recipe):
    assert_sound_regression(ph.CascadeRegressor, recipe, tmp_path)


@on_tasks(ph.PolyharmonicSpline, quick=range(30), share=1)
@example(recipe=Recipe(300, 2, layout="lines", noise=0.1, same_units=True))
def test_a_default_spline_is_sound(tmp_path, recipe):
    assert_sound_regression(ph.PolyharmonicSpline, recipe, tmp_path)


@on_tasks(ph.CascadeClassifier, quick=range(5), share=0.5)
def test_a_default_classifier_is_sound(tmp_path, recipe):
    task = with_classes(task_of(recipe), n_classes=[2, 3, 7][recipe.seed % 3])
    model = fitted(ph.CascadeClassifier, recipe, task)
    check_input_derivatives(model, task.X_new[:3])
    assert_survives_saving(model, task.X_new[:20], tmp_path)
    probabilities = model.predict_proba(task.X_new)
    assert_close(probabilities.sum(axis=1), np.ones(len(probabilities)), 1e-9)
    np.testing.assert_array_equal(model.predict(task.X_new), model.classes_[probabilities.argmax(axis=1)])
    assert_accurate(probabilities, with_indicators(task, model.classes_))


@pytest.mark.parametrize("estimator", [ph.CascadeRegressor, ph.PolyharmonicSpline])
def test_one_wild_target_stays_local_and_makes_nothing_wilder_than_itself(estimator):
    @on_tasks(estimator, quick=[10, 11], share=0.15, least_rows=100)
    def check(recipe):
        task, size = task_of(recipe), [30.0, -1e4][recipe.seed % 2]
        task.y[recipe.seed % len(task.y)] += size
        errors = np.abs(fitted(estimator, recipe, task).predict(task.X_new) - task.y_new)
        assert errors.max() <= 1.5 * abs(size)
        assert np.median(errors) <= 2 * np.median(np.abs(predictions_of(ridge(), task) - task.y_new))

    check()


@pytest.mark.parametrize("estimator", LIMITS)
def test_rows_of_weight_0_have_no_say(estimator):
    @on_tasks(estimator, quick=[20, 21], share=0.1, most_rows=MOST_ROWS // 4, weights=[True], effort=[0.2])
    def check(recipe):
        task = task_of(recipe)
        if estimator is ph.CascadeClassifier:
            task = with_classes(task, 2)
        unused = np.arange(len(task.y)) % 5 == 2
        task.arguments["sample_weight"][unused] = 0
        clean, spoilt = fitted(estimator, recipe, task), fitted(estimator, recipe, with_junk(task, unused))
        assert_close(answers(spoilt, task.X_new), answers(clean, task.X_new), 1e-9)

    check()


NOISE = {"signal": [0.0], "noise": [1.0], "groups": [False], "n_columns": [1, 2, 4], "n_outputs": [1]}
#: Two ways for a row's target to reach its own held-out prediction: through a twin, and through its level's mean.
LEAKS = {
    "twins": NOISE | {"layout": ["twins"], "least_rows": 300, "most_rows": 300 + MOST_ROWS // 2},
    "levels": NOISE | {"layout": ["uniform"], "n_levels": [31, 40, 60], "least_rows": 120, "most_rows": 300},
}


@pytest.mark.parametrize(
    ("estimator", "leak"),
    [(ph.CascadeRegressor, "twins"), (ph.CascadeRegressor, "levels"), (ph.PolyharmonicSpline, "twins")],
)
def test_a_regression_finds_nothing_in_noise_and_says_so(estimator, leak):
    @on_tasks(estimator, quick=[30, 31], share=0.1, **LEAKS[leak])
    def check(recipe):
        task = task_of(recipe)
        model = fitted(estimator, recipe, task)
        assert 0.95 < rms(model.predict(task.X_new) - task.y_new) / rms(task.y_new) < 1.2
        assert_intervals_cover(model, task)
        assert rms(model.held_out_error_) > 0.8 * task.y.std()

    check()


@pytest.mark.parametrize("leak", LEAKS)
def test_a_classifier_finds_nothing_in_noise_and_says_so(leak):
    @on_tasks(ph.CascadeClassifier, quick=[40, 41], share=0.05, **LEAKS[leak])
    def check(recipe):
        task = with_classes(task_of(recipe), 2)
        probabilities = fitted(ph.CascadeClassifier, recipe, task).predict_proba(task.X_new)
        assert 0.95 < rms(probabilities[:, 1] - task.y_new) / 0.5 < 1.1  # saying one half has an error of 0.5

    check()
