import copy

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import polyharm as ph
from polyharm.testing import assert_close

from .cases import cases, flat, regression

matplotlib.use("agg")
X, Y = regression(120, 3, 2)
SMALL = {"n_points": 6, "hidden_widths": (3,), "max_epochs": 3, "random_state": 0}


def gradcheck(module, rows):
    names, values = zip(*module.named_parameters(), strict=True)

    def call(rows, *values):
        return torch.func.functional_call(module, dict(zip(names, values, strict=True)), rows)

    return torch.autograd.gradcheck(call, (torch.tensor(rows, requires_grad=True), *values), atol=1e-4)


@settings(max_examples=10)
@given(data=st.data())
def test_gradcheck_passes_for_cascades(data):
    cascade, rows, _ = data.draw(cases(dtype=st.just("float64"), most_rows=3))
    module = ph.nn.CascadeModule(cascade)
    assert_close(module(torch.tensor(rows)), cascade(rows), 1e-8, floor=1)
    assert gradcheck(module, rows)


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (ph.CascadeRegressor(**SMALL, scaling="ramps"), 9 * Y),
        (ph.CascadeClassifier(**SMALL), Y[:, 0] > 0),
        (ph.PolyharmonicSpline(0.1), Y[:, 0]),
    ],
)
def test_gradcheck_passes_for_estimators_in_their_units(model, targets):
    model.fit(5 * X[:60], targets[:60])
    module, rows = ph.nn.CascadeModule(model).double(), 5 * X[-3:]
    assert_close(module(torch.tensor(rows)), getattr(model, "decision_function", model.predict)(rows), 1e-4)
    assert gradcheck(module, rows)


def test_a_module_trains_inside_a_network(backend):
    cascade = ph.Cascade.from_widths([4, 5, 2], backend=backend)
    before, module = flat(cascade), ph.nn.CascadeModule(cascade)
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(3, 4), module).to(module.values[0].device)
    rows, targets = (
        torch.tensor(array, dtype=torch.float32, device=module.values[0].device).reshape(2, 60, -1) for array in (X, Y)
    )
    optimizer = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        loss = (network(rows) - targets).square().mean()
        loss.backward()
        optimizer.step()
    assert loss < 0.2 * Y.var()
    assert_close(
        copy.deepcopy(network)(rows),
        module.to_cascade()(network[0](rows).detach().flatten(0, 1)).reshape(2, 60, 2),
        1e-5,
    )
    np.testing.assert_array_equal(flat(cascade), before)


def test_plots_draw_the_models_numbers_and_the_users_text():
    frame = pd.DataFrame(X, columns=["price in $, or $\\x", "b", "c"])
    model = ph.CascadeRegressor(**SMALL).fit(frame, Y)
    assert ph.plot.history(model).lines[1].get_ydata()[-1] == model.history_[-1]["validation_loss"]
    ax = ph.plot.curve(model, frame, frame.columns[0], output=1, at=X[0])
    grid, mean = ax.lines[0].get_data()
    assert mean[-1] == pytest.approx(model.predict(frame[:1].assign(**{frame.columns[0]: grid[-1]}))[0, 1], abs=1e-5)
    assert len(ax.collections) == 1
    ax.figure.canvas.draw()
    assert len(ph.plot.surface(model, frame, [0, "c"]).axes) == 4
    assert len(ph.plot.surface(ph.CascadeClassifier(**SMALL).fit(X, Y[:, 0] > 0), X, [0, 1]).axes) == 2
    assert not ph.plot.curve(ph.Cascade.from_widths([3, 1]), X, 2).collections


def test_the_module_gives_the_same_gradients_in_chunks(rng):
    cascade = ph.Cascade.from_widths([300, 4, 2], dtype="float64")
    module = ph.nn.CascadeModule(cascade.with_values([rng.uniform(-1, 1, y.shape) / 9 for y in cascade.values]))
    rows = torch.tensor(rng.standard_normal((8000, 300)) / 17, requires_grad=True)
    assert len(module.to_cascade().chunking.chunks(len(rows))) > 1

    def gradients(pieces):
        return torch.autograd.grad(sum(module(piece).square().sum() for piece in pieces), [rows, *module.values])

    for whole, pieced in zip(gradients([rows]), gradients(rows.split(500)), strict=True):
        assert_close(whole, pieced, 1e-10)
