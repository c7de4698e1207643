"""Tables with text, gaps and dates: how they are read, and what a model of one answers."""

import io
import pickle
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import polyharm as ph
from polyharm.features.columns import learn_columns
from polyharm.records.container import read_tree, write_tree
from polyharm.testing import assert_close
from polyharm.training.processes import ALONE

from ..cases import read_only, regression
from ..memory import peak_bytes
from .shop import CITIES, NUMPY, SMALL, TABLE, Y, learned, shop

pytestmark = pytest.mark.filterwarnings("ignore:Column 'order'")

LATER, Y_LATER = shop(200, seed=1)


@pytest.fixture(scope="module")
def model():
    return ph.CascadeRegressor(**SMALL).fit(TABLE, Y)


def test_a_model_learns_from_every_kind_of_column(model):
    kinds = ["number", "category", "boolean", "date", "date", "duration", "number", "unused", "unused", "unused"]
    assert model.feature_kinds_ == kinds
    assert model.score(LATER, Y_LATER) > 0.95
    assert ph.CascadeClassifier(**SMALL).fit(TABLE, Y > 1.5).score(LATER, Y_LATER > 1.5) > 0.85


def test_identifiers_and_constant_text_change_nothing(model):
    useless = ["order", "country", "note"]
    without = ph.CascadeRegressor(**SMALL).fit(TABLE.drop(columns=useless), Y)
    np.testing.assert_array_equal(without.predict(LATER.drop(columns=useless)), model.predict(LATER))
    np.testing.assert_allclose(without.feature_importances_, model.feature_importances_[:-3])


def as_csv(table, read):
    return read(io.BytesIO(table.assign(wait=table.wait.astype(str).str[-8:]).to_csv(index=False).encode()))


FORMS = {
    "polars": pl.from_pandas,
    "pyarrow": lambda table: pa.Table.from_pandas(table),
    "arrow dtypes": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "nullable dtypes": lambda table: table.convert_dtypes(),
    "objects": lambda table: table.astype(object),
    "categorical": lambda table: table.astype({"city": "category", "items": "category", "member": "category"}),
    "other numbers": lambda table: table.astype({"member": "int8", "items": "float32"}),
    "decimals": lambda table: table.assign(price=table.price.map(Decimal)),
    "time units": lambda table: table.astype({"day": "datetime64[ns]", "wait": "timedelta64[ms]"}),
    "dates and periods": lambda table: table.assign(day=table.day.dt.to_period("D")),
    "another zone": lambda table: table.assign(paid=table.paid.dt.tz_convert("Asia/Kathmandu")),
    "padded text": lambda table: table.assign(city=table.city + "\u00a0"),
    "polars dtypes": lambda table: pl.from_pandas(table).cast(
        {"city": pl.Enum(list(CITIES)), "country": pl.Categorical, "day": pl.Date, "wait": pl.Duration("ns")}
    ),
    "record batch": lambda table: pa.RecordBatch.from_pandas(table),
    "wide integers": lambda table: pl.from_pandas(table).cast({"items": pl.Int128}),
    "sparse": lambda table: table.astype({"price": "Sparse[float64]"}),
    "dateutil's zone": lambda table: table.assign(paid=table.paid.dt.tz_convert("dateutil/Asia/Tokyo")),
    "upper case": lambda table: table.assign(city=table.city.str.upper()),
    "narwhals": lambda table: nw.from_native(table),
    "arrow views": lambda table: pa.Table.from_pandas(table).set_column(
        1, "city", pa.array(list(table.city), pa.string_view())
    ),
    "arrow dictionary": lambda table: pa.Table.from_pandas(table.astype({"city": "category"})),
    "text": lambda table: as_csv(table, lambda file: pl.read_csv(file, infer_schema=False)),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_values_in_another_form_give_the_same_predictions(model, form):
    np.testing.assert_array_equal(model.predict(FORMS[form](LATER)), model.predict(LATER))
    rows = [model._read(FORMS[form](LATER[row : row + 1])).rows[0] for row in range(12)]
    np.testing.assert_array_equal(rows, model._read(LATER[:12]).rows)


def test_pandas_is_also_read_through_its_public_interface_alone(model, monkeypatch):
    expected = model.predict(LATER)
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    np.testing.assert_array_equal(model.predict(LATER), expected)
    assert_close(model.predict(LATER[:1]), expected[:1], 1e-9)


@pytest.mark.parametrize("form", ["polars", "pyarrow", "arrow dtypes", "record batch", "time units"])
def test_the_same_values_in_another_form_give_the_same_matrix_to_fit(form):
    def matrix(table):
        columns, values = learn_columns(table, NUMPY, ALONE, more_to_come=False)
        return columns.encode(values.rows)

    np.testing.assert_array_equal(matrix(FORMS[form](TABLE)), matrix(TABLE))


@pytest.mark.parametrize("form", ["polars", "pyarrow", "arrow dtypes", "nullable dtypes", "wide integers", "sparse"])
def test_a_table_of_nullable_numbers_alone_is_a_plain_matrix(form):
    numbers = TABLE[["price", "items"]]
    _, matrix = learn_columns(FORMS[form](numbers), NUMPY, ALONE, more_to_come=False)
    np.testing.assert_array_equal(matrix.rows, numbers.astype(float), strict=True)


def test_columns_may_be_named_by_tuples():
    X = pd.DataFrame({("a", "x"): [1.0, 2.0], ("a", "y"): [True, False]})
    columns, _ = learn_columns(X, NUMPY, ALONE, more_to_come=False)
    assert columns.read(X, NUMPY, "Model").rows.tolist() == [[1, 1], [2, 0]]


def test_lists_and_object_arrays_are_tables_too():
    rows = [[1.5, "a", None], [2.5, "b", True], [np.nan, "a", False]] * 5
    for X in rows, np.array(rows, dtype=object):
        columns, matrix = learn_columns(X, NUMPY, ALONE, more_to_come=False)
        np.testing.assert_array_equal(matrix.rows[:3], [[1.5, 0, np.nan], [2.5, 1, 1], [np.nan, 0, 0]])
        assert [columns.kind_of(position) for position in range(3)] == ["number", "category", "boolean"]


@pytest.mark.parametrize(
    "change",
    [
        {"price": "cheap"},
        {"price": TABLE.day},
        {"price": np.inf},
        {"price": "-inf"},
        {"city": 3.0},
        {"city": TABLE.day},
        {"member": 2},
        {"day": 19000},
        {"day": TABLE.paid},
        {"paid": TABLE.day},
        {"paid": "2021-01-01"},
        {"wait": 60},
        {"wait": TABLE.day},
        {"items": [[1]] * len(TABLE)},
    ],
    ids=lambda change: next(iter(change)),
)
@pytest.mark.parametrize("n_rows", [1, 9])
def test_a_column_that_changes_its_kind_is_named(model, change, n_rows):
    with pytest.raises((ValueError, TypeError), match=f"olumn '{next(iter(change))}'"):
        model.predict(TABLE.assign(**change)[:n_rows])


def test_an_unseen_level_is_like_the_average_and_new_gaps_work(model):
    by_city = [model.predict(LATER.assign(city=city)) for city in CITIES]
    unseen, columns = LATER.assign(city="Bergen"), model.predictor_.columns
    assert np.abs(model.predict(unseen) - np.mean(by_city, axis=0)).mean() < 0.25
    indicators = columns.encode(columns.read(unseen, NUMPY, "Model").rows)[0, columns.owners == 1]
    assert indicators == pytest.approx(TABLE.city.value_counts(normalize=True).sort_index().to_numpy())
    for name in LATER:
        assert np.abs(model.predict(LATER.assign(**{name: None})) - Y_LATER).mean() < 1.5, name


def test_dates_give_the_local_hour_the_weekday_and_the_season():
    hours = pd.date_range("2019-01-01", "2021-01-01", freq="7h", tz="America/New_York")
    columns, _ = learned(hours)
    matrix = columns.encode(columns.read(pd.DataFrame({"x": hours, "other": 0.0}), NUMPY, "Model").rows)
    hour, weekday, season = (matrix[:, columns.encoding.is_of_kind(kind)] for kind in ("hour", "weekday", "season"))
    angles = 2 * np.pi * hours.hour.to_numpy() / 24
    assert_close(hour, np.c_[np.cos(angles), np.sin(angles)], 1e-9)
    np.testing.assert_array_equal(weekday, np.eye(7)[hours.day_of_week])
    assert_close(season[:, 0], np.cos(2 * np.pi * (hours.day_of_year.to_numpy() - 1) / 365), 0.03)


def test_derivatives_are_by_the_users_columns_and_nan_where_there_is_none(model):
    rows = LATER[:40]
    jacobian, hessian = model.jacobian(rows), model.hessian(rows)
    exists = rows.notna().to_numpy() & rows.columns.isin(["price", "wait", "items"])
    np.testing.assert_array_equal(np.isfinite(jacobian), exists)
    np.testing.assert_array_equal(np.isfinite(hessian), exists[:, :, None] & exists[:, None, :])
    np.testing.assert_allclose(model.vjp(rows)[1](np.full(40, 2.0)), 2 * jacobian, rtol=1e-7, atol=1e-12)
    for name, step, size in ("price", 1e-4, 1e-4), ("wait", pd.Timedelta("100ms"), 0.1):
        position = rows.columns.get_loc(name)
        up, down = (rows.assign(**{name: rows[name] + sign * step}) for sign in (1, -1))
        known = exists[:, position]
        assert_close(jacobian[known, position], (model.predict(up) - model.predict(down))[known] / (2 * size), 1e-4)
        bends = (model.jacobian(up) - model.jacobian(down))[:, position] / (2 * size)
        assert_close(hessian[known, position, position], bends[known], 1e-3)


def test_importances_are_shares_of_the_variance(model):
    shares = pd.Series(model.feature_importances_, TABLE.columns)
    parts = {"price": TABLE.price.fillna(1.5).var(), "city": TABLE.city.map(CITIES).var(), "member": 0.25, "day": 0.2}
    assert shares.sum() == pytest.approx(1)
    assert shares[list(parts)].tolist() == pytest.approx([part / Y.var() for part in parts.values()], abs=0.07)
    assert shares[["order", "country", "note"]].tolist() == pytest.approx([0, 0, 0], abs=1e-12)


def test_importances_of_very_many_columns(rng):
    X = rng.standard_normal((600, 130))
    model = ph.CascadeRegressor(**SMALL).fit(X, 2 * X[:, 7] + X[:, 100])
    assert np.argsort(-model.feature_importances_)[:2].tolist() == [7, 100]


def test_a_saved_or_pickled_model_reads_tables_as_before(model, tmp_path):
    ph.save(model, tmp_path / "model")
    for copy in ph.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(LATER), model.predict(LATER))
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)
    assert b"A0x1" not in (tmp_path / "model").read_bytes(), "identifiers are not kept"


@pytest.mark.parametrize(
    "damage",
    [
        lambda columns: columns["kinds"][0].update(kind="colour"),
        lambda columns: columns["kinds"][0].update(levels=[1, 2]),
        lambda columns: columns["kinds"][0].update(position=99),
        lambda columns: columns["kinds"][3].update(zone="Europe/Atlantis"),
        lambda columns: columns["encoding"].update(owners=columns["encoding"]["owners"] - 1),
        lambda columns: columns["encoding"].update(kinds=np.full_like(columns["encoding"]["kinds"], 6)),
        lambda columns: columns["encoding"].update(fills=columns["encoding"]["fills"] * np.nan),
        lambda columns: columns.update(encoding=None),
    ],
)
def test_a_file_with_inconsistent_columns_is_refused(model, damage, tmp_path):
    ph.save(model, tmp_path / "model")
    tree = read_tree(tmp_path / "model")
    damage(tree["fit"]["predictor"]["columns"])
    write_tree(tmp_path / "model", tree)
    with pytest.raises(ph.FileFormatError):
        ph.load(tmp_path / "model")


def test_partial_fit_takes_the_levels_of_a_categorical_dtype_before_it_meets_them():
    table = TABLE.astype({"city": "category"}).drop(columns=["note", "order"])
    first = (table.city == "Oslo").to_numpy()
    model = ph.CascadeRegressor(random_state=0).partial_fit(table[first], Y[first])
    for _ in range(8):
        model.partial_fit(table, Y)
    assert model.score(LATER[table.columns], Y_LATER) > 0.9
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[table.columns.get_loc("city")] > 0.1
    with pytest.raises(ValueError, match="'note' of X has only gaps"):
        ph.CascadeRegressor().partial_fit(TABLE, Y)


def gappy(n_rows, n_columns, seed=0):
    """Rows in which a gap in the first column means something."""
    X, T = regression(n_rows, n_columns, 1, seed=seed)
    gaps = np.random.default_rng(seed).random(n_rows) < 0.3
    y = np.where(gaps, 2.0, X[:, 0] / X[:, 0].std()) + X[:, 1] / X[:, 1].std()
    X = X.copy()
    X[gaps, 0] = np.nan
    return X, y.astype(T.dtype)


def test_gaps_on_every_backend(backend):
    X, y = gappy(200, 3)
    rows = backend.asarray(read_only(X), "float32")
    model = ph.CascadeRegressor(**SMALL | {"max_epochs": 4}, backend=backend).fit(rows, y)
    assert model.score(rows, y) > 0.9
    assert backend.owns(model.predict(rows))
    np.testing.assert_array_equal(np.isnan(backend.to_host(model.jacobian(rows))), np.isnan(X))
    assert_close(model.predict(X), backend.to_host(model.predict(rows)), 1e-4)


def test_a_model_of_a_table_moves_to_every_backend(model, backend):
    moved = model.to(backend)
    assert_close(moved.predict(LATER[:9]), model.predict(LATER[:9]), 1e-5)
    np.testing.assert_allclose(moved.jacobian(LATER[:9]), model.jacobian(LATER[:9]), atol=1e-4)


def test_a_gap_that_training_never_had_is_the_median():
    X, T = regression(101, 3, 1)
    model = ph.CascadeRegressor(**SMALL).fit(X, T[:, 0])
    assert model.predictor_.columns.matrix(X) is X, "complete numbers are used as they are"
    gaps, filled = X[:5].copy(), X[:5].copy()
    gaps[2, 1], filled[2, 1] = np.nan, np.median(X[:, 1])
    assert_close(model.predict(gaps), model.predict(filled), 1e-6)
    expected = np.where(np.isnan(gaps), np.nan, model.jacobian(filled))
    np.testing.assert_allclose(model.jacobian(gaps), expected, atol=1e-5)
    np.testing.assert_allclose(model.vjp(gaps)[1](np.ones(5)), expected, atol=1e-5)


def test_a_column_of_nearly_all_gaps_is_filled_with_a_value_that_it_has():
    columns, _ = learned(np.where(np.arange(2000) == 1001, 7.0, np.nan))
    assert columns.encode(np.array([[np.nan, 0.0]])).tolist() == [[7, 0, 1]]


def test_a_mapped_file_with_gaps_is_never_loaded_whole(tmp_path):
    X, y = gappy(160_000, 120)
    np.save(tmp_path / "X.npy", X)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = ph.CascadeRegressor(**SMALL | {"max_epochs": 1, "n_points": 0, "hidden_widths": ()})
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < 0.7 * X.nbytes
    assert model.score(X[:1000], y[:1000]) > 0.95


@pytest.mark.parametrize("name", ["price", "city", "day", "paid", "wait"])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_spline_takes_only_complete_numbers(name, library):
    table = library(TABLE[:30][["member", name]])
    with pytest.raises(ValueError, match=f"olumn '{name}'"):
        ph.PolyharmonicSpline().fit(table, Y[:30])


def test_a_module_fills_gaps_and_refuses_dates(model):
    torch = pytest.importorskip("torch")
    X, y = gappy(100, 3)
    numeric = ph.CascadeRegressor(**SMALL).fit(X, y)
    rows = torch.tensor(X, requires_grad=True)
    outputs = ph.nn.CascadeModule(numeric)(rows)
    outputs.sum().backward()
    assert_close(outputs.detach().numpy(), numeric.predict(X), 1e-4)
    assert_close(rows.grad.numpy(), np.nan_to_num(numeric.jacobian(X)), 1e-3)
    with pytest.raises(ValueError, match="Column 'day'"):
        ph.nn.CascadeModule(model)
