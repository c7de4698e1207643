import matplotlib
import pandas as pd
import pytest

import polyharm as ph

from .cases import regression

matplotlib.use("agg")
X, Y = regression(120, 3, 2)
SMALL = {"n_points": 6, "hidden_widths": (3,), "max_epochs": 3, "random_state": 0}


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
