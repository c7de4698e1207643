"""Pure functions of the saved models, which have every kind of column and of output."""

import numpy as np
import onnxruntime
import pytest

import polyharm as ph
from polyharm.testing import assert_close

from ..paths import SAVED
from ..storage.saved import ROWS

ROWS_OF_MODELS = {"table": "table", "poisson": "array", "curves": "array"}


def opened(name):
    model = ph.load(SAVED / "format-2" / f"{name}.safetensors")
    table = ROWS[ROWS_OF_MODELS[name]]
    return model, np.asarray(model.as_rows(table), dtype=np.float64), model.predict(table)


@pytest.mark.parametrize("name", ROWS_OF_MODELS)
def test_a_function_takes_dates_and_many_levels_and_gives_counts_and_curves(backend, name):
    model, rows, expected = opened(name)
    assert_close(model.to(backend).as_function()(backend.asarray(rows, "float64")), expected, 1e-6)


@pytest.mark.parametrize("name", ["poisson", "curves"])
def test_onnx_gives_counts_and_curves(name, tmp_path):
    model, rows, expected = opened(name)
    ph.export_onnx(model, tmp_path / "model.onnx")
    assert_close(onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": rows})[0], expected, 1e-6)
