"""Which rows are held out."""

import numpy as np
import pandas as pd
import pytest

import polyharm as ph
from polyharm.backends import Backend
from polyharm.data.hashes import group_hashes, row_hashes
from polyharm.selection.folds import folds_for, one_fold

from ..tasks import task_of


def folds_by_label(folds, labels):
    return pd.Series(folds.fold_of_row).groupby(labels).nunique()


def test_bits_and_hashes_are_the_same_on_every_backend(backend, rng):
    values = np.r_[0.0, 1.0, -1.0, 2.3e-308, 1.7976931348623157e308, np.nextafter(8, 0), rng.normal(0, 1e9, 9)]
    with backend.scope():
        placed = backend.asarray(values, "float64")
        for bits in backend.bits(placed), Backend.bits(backend, placed):
            np.testing.assert_array_equal(backend.to_host(bits), values.view(np.int64))
        rows = np.array([[0.0, 1], [-0.0, 1], [1, 0], [np.nan, 1], [-np.nan, 1], [1, 2], [2, 1], [-1, -2]])
        hashes = row_hashes([backend.asarray(rows, "float32")], 3)
    np.testing.assert_array_equal(hashes, row_hashes([rows[:3], rows[3:]], 3))
    assert pd.factorize(hashes)[0].tolist() == [0, 0, 1, 2, 2, 3, 4, 5]


@pytest.mark.parametrize("n_rows", [2, 5, 47, 600])
def test_small_data_is_cross_validated_over_every_row_in_even_folds(n_rows, rng):
    folds = folds_for(task_of(rng.random((n_rows, 2)), rng.random(n_rows)))
    assert (folds.n_held, folds.n_folds) == (n_rows, min(n_rows, 4))
    assert np.ptp(np.bincount(folds.fold_of_row)) <= 1
    for fold in range(folds.n_folds):
        assert sorted([*folds.training(fold).rows, *folds.validation(fold).rows]) == list(range(n_rows))


@pytest.mark.parametrize("n_sites", [100, 60_000])
def test_equal_rows_stay_together_in_any_order(n_sites, rng):
    sites = np.tile(np.arange(n_sites), 3)
    X, y = rng.random((n_sites, 2))[sites], rng.random(len(sites))
    folds, order = folds_for(task_of(X, y)), rng.permutation(len(sites))
    assert folds.n_held > 0
    assert folds_by_label(folds, sites).max() == 1
    np.testing.assert_array_equal(folds_for(task_of(X[order], y[order])).fold_of_row, folds.fold_of_row[order])


def test_groups_and_the_equal_rows_that_link_them_stay_together(rng):
    X, y, groups = rng.random((200, 2)), rng.random(200), np.arange(200) // 5
    X[5::10] = X[0::10]
    folds = folds_for(task_of(X, y, groups=[("site", int(group)) for group in groups]))
    assert folds_by_label(folds, groups // 2).max() == 1
    assert folds.groups.max() + 1 == 20


def test_a_label_has_one_hash_in_any_type():
    forms = [1, 2], np.array([1.0, 2.0]), pd.Series([1, 2], dtype="category"), np.array([1, 2], dtype=object)
    assert len({tuple(group_hashes(form, 2)) for form in forms}) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [1, 2]}, "one label for each"),
        ({"groups": [1, 2, np.nan, 3]}, "missing label"),
        ({"groups": pd.array(["a", "b", None, "c"])}, "missing label"),
        ({"groups": "aaaa"}, "one label for each"),
        ({"groups": ["a"] * 4}, "only one label"),
        ({"groups": [[1], [1], [2], [2]]}, "a label for each row"),
        ({"groups": [1, 1, 2, 2], "validation": (np.eye(4), np.ones(4))}, "only one"),
    ],
)
def test_bad_groups_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ph.CascadeRegressor().fit(np.eye(4), np.arange(4.0), **arguments)


@pytest.mark.parametrize(("n_rows", "share"), [(1000, 0.3), (1000, 0.0), (150_000, 0.05)])
def test_a_given_share_is_what_each_fold_holds_out(n_rows, share, rng):
    task = task_of(rng.random((n_rows, 1)), rng.random(n_rows), validation_fraction=share)
    for folds in folds_for(task), one_fold(task):
        assert folds.n_held / folds.n_folds == pytest.approx(share * n_rows, rel=0.02)


def test_a_rare_class_is_held_out_evenly_and_a_lone_row_never(rng):
    labels = np.r_[np.zeros(30_000, dtype=int), np.ones(24, dtype=int), 2]
    folds = folds_for(task_of(rng.random((len(labels), 1)), labels))
    assert np.bincount(folds.fold_of_row[labels == 1]).tolist() == [6] * 4
    assert folds.fold_of_row[-1] == -1


def test_a_group_with_most_of_the_rows_is_never_held_out(rng):
    folds = folds_for(task_of(rng.random((100, 1)), rng.random(100), groups=np.minimum(np.arange(100), 8)))
    assert folds.held_positions.tolist() == list(range(8))
