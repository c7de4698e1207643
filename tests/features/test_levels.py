"""Which levels a category keeps, and how later cells find them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import polyharm as ph
from polyharm.features.columns.column import Column

from .shop import SMALL, learned, read

GRADES = [letter + step for letter in "EDCBA" for step in "zyxwv"]


@pytest.mark.parametrize(
    ("at_fit", "later", "values"),
    [
        (["Moss", "Oslo"], ["OSLO", " moss", "Alta"], [1, 0, np.nan]),
        (pd.Categorical([1, 2]), ["2.0", "1", "3.0"], [1, 0, np.nan]),
        (pd.Categorical([False, True]), [1, 0], [1, 0]),
        (pd.Categorical([0, 1]), [True, False], [1, 0]),
        (pd.Categorical([2**60, 2**60 + 1]), [2**60 + 1, 2**60 + 2], [1, np.nan]),
        (pd.Categorical(["AA", "Aa", "aa"]), ["aa", "Aa", "AA"], [2, 1, 0]),
        (["007", "010"], ["7", "010"], [np.nan, 1]),
    ],
)
def test_a_respelled_level_is_found(at_fit, later, values):
    columns, _ = learned(pd.Series(at_fit).repeat(2).array)
    np.testing.assert_array_equal(read(columns, later), values)


def test_spellings_in_training_are_one_level_with_a_warning():
    with pytest.warns(UserWarning, match="'OSLO' is read as 'Oslo'"):
        columns, values = learned(["OSLO", "Oslo", "Oslo", "moss", "moss"])
    assert columns.kinds[0].levels == ("moss", "Oslo")
    assert values.tolist() == [1, 1, 1, 0, 0]


def test_a_saved_model_keeps_its_levels_that_differ_in_case_apart():
    column = Column.from_record({"kind": "category", "levels": ["MW", "mW"], "zone": None})
    assert [column.value_of(text) for text in ("MW", "mW")] == [0, 1]


def test_postcodes_that_lost_their_zeros_are_refused():
    columns, _ = learned(["02134", "10001"] * 2)
    for cells in [2134], [2134, 10001]:
        with pytest.raises(ValueError, match="'x' of X holds numbers"):
            read(columns, cells)


@pytest.mark.filterwarnings("ignore:Column 'email'")
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("n_single", "dtype"), [(3, str), (60, str), (100, str), (60, "category")])
def test_what_occurs_once_is_in_no_file(method, n_single, dtype, rng, tmp_path):
    emails = [f"once{n}@example.org" for n in range(n_single)] + ["a@example.org", "b@example.org"] * 50
    X = pd.DataFrame({"email": pd.array(emails[:100], dtype), "x": rng.normal(size=100)})
    model = getattr(ph.CascadeRegressor(**SMALL | {"max_epochs": 1}), method)(X, X.x)
    model.predict(X)
    ph.save(model, tmp_path / "model")
    for content in (tmp_path / "model").read_bytes(), pickle.dumps(model), pickle.dumps(model.predictor_.columns):
        assert b"once" not in content
        assert (b"a@example.org" in content) == (n_single < 100)


def test_a_short_categorical_dtype_keeps_a_level_of_one_row():
    assert learned(pd.Categorical(list("aabbc")))[0].kinds[0].levels == ("a", "b", "c")


def test_a_level_of_one_row_is_found_again_unless_the_column_holds_identifiers():
    columns, values = learned(["Oslo", "Oslo", "Moss", "Moss", "Alta"])
    assert "Alta" not in columns.kinds[0].levels
    np.testing.assert_array_equal(read(columns, ["Alta", "ALTA", "Bodø"]), [values[-1], values[-1], np.nan])
    assert len(set(values.tolist())) == 3
    assert learned(["Oslo", "Oslo", "Moss", "Bodø", "Alta"])[0].kinds[0].levels == ("Oslo",)


def test_partial_fit_warns_of_a_column_that_it_leaves_out_for_good():
    with pytest.warns(UserWarning, match="'x' of X is left out"):
        assert learned(["Oslo", "Moss"], more_to_come=True)[0].kind_of(0) == "unused"


@pytest.mark.parametrize(
    ("library", "convert"),
    [
        (pd.DataFrame, lambda cells: cells),
        (pa.table, pa.array),
        (pl.DataFrame, lambda cells: pl.Series([None if pd.isna(c) else c for c in cells], dtype=pl.Enum(GRADES))),
    ],
)
def test_ordered_levels_are_steps_on_a_scale_even_if_unseen(library, convert):
    columns, values = learned(convert(pd.Categorical.from_codes([20, 3, -1, 7] * 2, GRADES, ordered=True)), library)
    np.testing.assert_array_equal(values[:4], [20, 3, np.nan, 7])
    later = np.c_[read(columns, GRADES), np.zeros(25)]
    is_step = columns.encoding.is_of_kind("value") & (columns.owners == 0)
    assert columns.encode(later)[:, is_step].ravel().tolist() == list(range(25))
    assert columns.slope_columns[0] == -1
