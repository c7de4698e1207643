"""Categories of many levels, and the agreement of several processes on an encoding."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import polyharm as ph
from polyharm.data import level_effects
from polyharm.data.dataset import Dataset
from polyharm.features.columns import learn_columns
from polyharm.training.processes import ALONE

from ..features.shop import NUMPY, SMALL, TABLE
from ..threads import Threads


def sellers(n_rows, n_levels, seed=0):
    """A table in which each of many sellers has an effect, and its target, whose noise has a spread of 0.3."""
    effects, rng = np.random.default_rng(99).standard_normal(n_levels), np.random.default_rng(seed)
    seller, x = rng.integers(0, n_levels, n_rows), rng.standard_normal(n_rows)
    table = pd.DataFrame({"seller": [f"s{number}" for number in seller], "x": x})
    return table, effects[seller] + x + 0.3 * rng.standard_normal(n_rows)


def encoded(table, y, processes=ALONE):
    """The columns and the rows that a fit would start from."""
    columns, matrix = learn_columns(table, NUMPY, processes, more_to_come=False)
    data = Dataset(columns.matrix(matrix.rows), y[:, None], None, NUMPY, processes, lambda rows: rows)
    return level_effects.out_of_fold(level_effects.with_lookups(columns, 1), data, np.arange(len(y)))


def test_a_model_learns_hundreds_of_levels_and_keeps_them_when_saved(tmp_path):
    model = ph.CascadeRegressor(**SMALL).fit(*sellers(3000, 400))
    ph.save(model, tmp_path / "model")
    later, y = sellers(500, 400, seed=1)
    assert ph.load(tmp_path / "model").score(later, y) > 0.85
    assert model.score(later.assign(seller="new"), later.x) > 0.95, "an unseen seller is an average one"


def test_levels_that_mean_nothing_do_no_harm():
    (table, _), (later, _) = sellers(1500, 700), sellers(500, 700, seed=1)
    noise = np.random.default_rng(5).standard_normal(1500)
    model = ph.CascadeRegressor(**SMALL).fit(table, table.x + noise)
    predictions, deviations = model.predict(later, return_std=True)
    assert np.std(predictions - later.x) < 0.3
    assert 0.85 < deviations.mean() < 1.2


def test_many_classes_are_encoded_in_a_few_columns():
    table, _ = sellers(3000, 200)
    labels = table.seller.str[1:].astype(int) % 20
    model = ph.CascadeClassifier(**SMALL).fit(table[:2500], labels[:2500])
    assert model.predictor_.columns.encoding.is_of_kind("lookup").sum() == 17
    assert model.score(table[2500:], labels[2500:]) > 0.9


def test_a_warm_start_on_other_levels_keeps_the_earlier_ones():
    table, y = sellers(4000, 200)
    model = ph.CascadeRegressor(**SMALL, warm_start=True).fit(table, y)
    some = table.seller.str.endswith(("0", "1", "2")).to_numpy()
    assert model.fit(table[some], y[some]).score(table[~some], y[~some]) > 0.85


def test_no_row_is_encoded_by_its_own_target():
    table, y = sellers(600, 150)
    changed = y.copy()
    changed[0] += 3
    (columns, before), (_, after) = encoded(table, y), encoded(table, changed)
    change = np.abs(after.take(after.X) - before.take(before.X))[:, columns.encoding.is_of_kind("lookup")][:, 1]
    # The overall mean and the shrinkage, which are one number each, move every row a little.
    assert change[0] < 0.05
    assert change[table.seller == table.seller[0]].max() > 0.3


def test_held_out_targets_reach_no_encoding():
    table, y = sellers(600, 150)
    is_held, matrices = np.arange(600) % 5 == 0, []
    for targets in y, np.where(is_held, 9.0, y):
        _, data = encoded(table, targets)
        matrices.append(
            [part.take(part.X) for part in level_effects.apart(data.subset(~is_held), data.subset(is_held))]
        )
    for first, second in zip(*matrices, strict=True):
        np.testing.assert_array_equal(first, second)


def test_the_users_validation_rows_reach_no_encoding():
    (table, y), (later, y_later) = sellers(600, 150), sellers(100, 150, seed=1)
    models = [ph.CascadeRegressor(**SMALL).fit(table, y, validation=(later, sign * y_later)) for sign in (1, -1)]
    np.testing.assert_array_equal(*(model.predictor_.columns.encoding.table for model in models))


def on_each(function, shards):
    slots, barrier = [None] * len(shards), threading.Barrier(len(shards), timeout=20)
    with ThreadPoolExecutor(len(shards)) as pool:
        return list(pool.map(lambda rank: function(*shards[rank], Threads(rank, slots, barrier)), range(len(shards))))


def test_processes_agree_on_the_encoding_of_all_their_rows():
    table, y = sellers(len(TABLE), 60)
    table = pd.concat([TABLE, table], axis=1).sort_values(["city", "price"], ignore_index=True)
    # The first shard has one city and no gap in its prices, and the last has only gaps there, as text.
    last = table[-20:].assign(price="n/a")
    assert table.price[-20:].isna().all()
    shards = [(table[:80], y[:80]), (table[80:-20], y[80:-20]), (last, y[-20:])]
    found = [columns for columns, _ in on_each(encoded, shards)]
    whole, _ = encoded(table, y)
    for columns in found:
        assert columns.record()["kinds"] == whole.record()["kinds"]
        assert columns.encoding.features == found[0].encoding.features
        np.testing.assert_array_equal(columns.encoding.owners, whole.encoding.owners)
        # The effects follow the fills of other columns' gaps, which processes only estimate.
        np.testing.assert_allclose(columns.encoding.table, whole.encoding.table, atol=1e-5)


def test_processes_whose_columns_differ_in_kind_are_told_which():
    shards = [(TABLE[["price"]], None), (TABLE[["price"]].assign(price=TABLE.day), None)]
    with pytest.raises(ValueError, match="'price' of X holds dates and numbers"):
        on_each(encoded, shards)


def test_exact_effects_are_not_shrunk_or_blurred_by_another_column(rng):
    level, x = rng.integers(60, size=700), rng.standard_normal(700)
    X, y = pd.DataFrame({"x": x, "site": [f"site {i}" for i in level]}), 3 * x + rng.standard_normal(60)[level]
    model = ph.CascadeRegressor(random_state=0, learners="linear").fit(X[:600], y[:600])
    assert np.std(model.predict(X[600:]) - y[600:]) < 0.002
