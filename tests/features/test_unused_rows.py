"""Rows of weight 0 have no say, whatever they hold."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import polyharm as ph

SMALL = {"n_points": 8, "hidden_widths": (), "max_epochs": 2, "random_state": 0}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
Y = np.sin(X[:, 0]) + X[:, 1]
USED = np.arange(90) % 3 > 0
WEIGHTS = USED * RNG.uniform(1, 2, 90)


def spoilt(array, *junk):
    array = array.copy()
    array[~USED] = np.resize(junk, array[~USED].shape)
    return array


def test_numbers_targets_and_groups(backend):
    def predictions(rows, y, groups, weights):
        rows, y, weights = (backend.asarray(array, "float64") for array in (rows, y, weights))
        model = ph.CascadeRegressor(**SMALL, backend=backend).fit(rows, y, weights, groups=groups)
        return model.partial_fit(rows, y, weights).predict(np.r_[X, [[np.nan] * 3]])

    groups = np.arange(90.0) // 2
    junk = spoilt(X, np.nan, np.inf, 1e30, 7), spoilt(Y, np.nan, -np.inf), spoilt(groups, np.nan)
    np.testing.assert_allclose(predictions(*junk, WEIGHTS), predictions(X[USED], Y[USED], groups[USED], WEIGHTS[USED]))


def test_gradients_and_validation_rows():
    def predictions(rows, y, gradients):
        model = ph.CascadeRegressor(effort=0.1, random_state=0)
        return model.fit(rows, y, WEIGHTS, gradients=gradients, validation=(rows + 0.1, y, WEIGHTS)).predict(X)

    gradients = np.c_[np.cos(X[:, 0]), np.ones(90), np.zeros(90)]
    junk = spoilt(X, np.inf), spoilt(Y, np.nan), spoilt(gradients, np.inf)
    np.testing.assert_array_equal(predictions(*junk), predictions(X, Y, gradients))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, lambda columns: pd.DataFrame(columns).to_numpy()])
def test_cells_and_classes(library):
    columns = {"city": np.where(X[:, 0] > 0, "Oslo", "Moss"), "size": X[:, 1].astype(str), "x": X[:, 2]}
    junk = {"city": spoilt(columns["city"], "junk"), "size": spoilt(columns["size"], "oops"), "x": spoilt(X[:, 2], 1e9)}
    classes = np.where(Y > 0.5, "high", "low").astype(object)
    clean = library({name: column[USED] for name, column in columns.items()})

    model = ph.CascadeClassifier(**SMALL, class_weight="balanced")
    expected = model.fit(clean, classes[USED], WEIGHTS[USED]).predict_proba(clean)
    model.fit(library(junk), spoilt(classes, "failed", None), WEIGHTS)
    assert model.classes_.tolist() == ["high", "low"]
    np.testing.assert_allclose(model.predict_proba(clean), expected)


def test_a_message_counts_all_the_rows():
    rows = spoilt(X, np.inf)
    rows[4, 1] = np.inf
    with pytest.raises(ValueError, match="column 1, row 4"):
        ph.CascadeRegressor(**SMALL).fit(rows, Y, WEIGHTS)
