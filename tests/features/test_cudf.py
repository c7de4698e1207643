"""cuDF's frames. cuDF needs a GPU, so a stand-in offers the part of its documented interface that we use."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import polyharm as ph
from polyharm.testing import assert_close

from ..conftest import BACKENDS
from .shop import TABLE, Y

needs_cupy = pytest.mark.skipif(not any(name.startswith("cupy") for name in BACKENDS), reason="Needs CuPy")
SMALL = {"n_points": 4, "hidden_widths": (), "max_epochs": 1, "scaling": "robust", "random_state": 0}
NUMBERS, Y = TABLE[["price", "items"]][:100], Y[:100]


class _OnDevice:
    """As in cuDF, NumPy can't convert it, and CuPy gets no nulls unless their column can take `na_value`."""

    cells_downloaded = 0

    def __init__(self, data):
        self._data, self.shape, self.ndim = data, data.shape, data.ndim

    def __array__(self, dtype=None, copy=None):
        raise TypeError("No implicit conversion to the host.")

    def astype(self, dtype):
        return type(self)(self._data.astype(dtype))

    def head(self, n):
        return type(self)(self._data.head(n))

    def to_pandas(self):
        _OnDevice.cells_downloaded += self._data.size
        return self._data

    def to_cupy(self, dtype=None, copy=False, na_value=None):
        import cupy

        for _, column in pd.DataFrame(self._data).items():
            if column.hasnans and (na_value is None or column.dtype.kind != "f"):
                raise ValueError("Column must have no nulls.")
        return cupy.asarray(self._data.to_numpy(dtype))


class DataFrame(_OnDevice):
    dtypes = property(lambda self: self._data.dtypes)


class Series(_OnDevice):
    dtype = property(lambda self: self._data.dtype)
    null_count = property(lambda self: int(self._data.isna().sum()))


@pytest.fixture(autouse=True)
def _cudf(monkeypatch):
    monkeypatch.setitem(sys.modules, "cudf", SimpleNamespace(DataFrame=DataFrame, Series=Series, Index=()))
    monkeypatch.setattr(_OnDevice, "cells_downloaded", 0)


@needs_cupy
@pytest.mark.parametrize(("kind", "y"), [(ph.CascadeRegressor, Y), (ph.CascadeClassifier, 7 * (Y > 1))])
def test_numbers_stay_on_the_device(kind, y):
    import cupy

    weights = np.linspace(1, 2, 100)
    model = kind(**SMALL).fit(DataFrame(NUMBERS), Series(pd.Series(y)), Series(pd.Series(weights)))
    predictions = model.predict(DataFrame(NUMBERS))
    assert isinstance(predictions, cupy.ndarray)
    assert _OnDevice.cells_downloaded == 0
    assert model.feature_names_in_.tolist() == ["price", "items"]
    expected = kind(**SMALL, backend="cupy").fit(NUMBERS, y, weights).predict(NUMBERS)
    assert predictions.dtype == expected.dtype
    assert_close(predictions.get(), expected, 1e-4)
    with pytest.raises(ValueError, match="same order"):
        model.predict(DataFrame(NUMBERS[["items", "price"]]))


@needs_cupy
def test_a_spline_takes_numbers_on_the_device():
    X = DataFrame(pd.DataFrame({"a": np.arange(100.0), "b": np.cos(np.arange(100))}))
    model = ph.PolyharmonicSpline(smoothing=0.0).fit(X, Series(pd.Series(Y)))
    assert_close(model.predict(X).get(), Y, 1e-6)
    assert _OnDevice.cells_downloaded == len(Y), "a spline keeps its targets on the host"


@pytest.mark.parametrize("names", [["price", "items"], ["price", "city", "day"]])
def test_text_and_models_on_the_host_read_them_as_pandas_does(names):
    X, y, groups = TABLE[names][:100], pd.Series(np.where(Y > 1, "high", "low")), pd.Series(np.arange(100) // 2)
    model = ph.CascadeClassifier(**SMALL, backend="numpy")
    expected, score = model.fit(X, y, groups=groups).predict_proba(X), model.score(X, y)
    model.fit(DataFrame(X), Series(y), groups=Series(groups))
    np.testing.assert_array_equal(model.predict_proba(DataFrame(X)), expected)
    assert model.score(DataFrame(X), Series(y)) == score
