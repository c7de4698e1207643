"""What leaves Python, and what can't."""

import re

import numpy as np
import pandas as pd
import pytest
import torch

import polyharm as ph

from ..scripts import run
from .models import Recipe, assert_answers, case_of


def test_the_c_program_gives_the_models_predictions(tmp_path):
    output = run("c/build.py", "--runs", 60, cwd=tmp_path)
    assert float(re.search(r"differs from Python by (\S+)", output)[1]) < 1e-6


def test_a_module_compiles_as_one_graph_and_leaves_no_fake_tensor_behind():
    case = case_of(Recipe("cascade", n_outputs=2, is_table=True))
    module, rows = ph.nn.CascadeModule(case.model), torch.tensor(case.rows)
    torch.export.export(module, (rows,))
    for call in torch.compile(module, fullgraph=True, backend="eager"), module:
        assert_answers(case, "prediction", call(rows).detach())


def test_a_function_compiles_as_one_graph():
    case = case_of(Recipe("trees", is_table=True))
    compiled = torch.compile(case.model.to("torch").as_function(), fullgraph=True, backend="eager")
    assert_answers(case, "prediction", compiled(torch.tensor(case.rows)))


def test_a_function_keeps_leading_axes_and_float32_and_names_a_wrong_width(rng):
    X = rng.standard_normal((200, 3)).astype(np.float32)
    model = ph.CascadeRegressor(n_points=8, hidden_widths=(3,), max_epochs=2, dtype="float32").fit(X, X[:, 0] ** 2)
    found = model.as_function()(X.reshape(50, 4, 3))
    np.testing.assert_allclose(found, model.predict(X).reshape(50, 4), atol=1e-4, strict=True)
    with pytest.raises(ValueError, match=r"takes \(rows, 3\)"):
        model.as_function()(X[:, :2])


def test_what_cannot_be_exported_is_named(tmp_path, rng):
    path, x = tmp_path / "model.onnx", rng.random((40, 1))
    dated = pd.DataFrame({"x": x[:, 0], "day": pd.date_range("2024-01-01", periods=40)})
    for model, outputs, message in [
        (ph.CascadeRegressor(learners=["linear"]).fit(dated, x[:, 0]), ["prediction"], "'day'.*date"),
        (ph.PolyharmonicSpline(smoothing=0).fit(x, 1j * x), ["prediction"], "complex"),
        (case_of(Recipe("patches")).model, ["deviation"], "deviation.*patches"),
        (case_of(Recipe("classes", is_table=True)).model, ["deviation"], "Deviations"),
        (case_of(Recipe("patches")).model, ["hessian"], "'hessian'"),
    ]:
        with pytest.raises(ValueError, match=message):
            ph.export_onnx(model, path, outputs)
        assert not path.exists()
