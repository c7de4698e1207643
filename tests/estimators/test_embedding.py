import matplotlib
import pandas as pd
import polars as pl
import pytest

import polyharm as ph

from ..cases import regression
from ..features.shop import CITIES, TABLE
from ..features.shop import Y as Y_TABLE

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


def test_plots_run_along_numbers_dates_and_categories():
    model = ph.CascadeRegressor(**SMALL).fit(TABLE, Y_TABLE)
    row = TABLE[:1]
    for at in row, pl.from_pandas(row), TABLE.iloc[0]:
        ax = ph.plot.curve(model, TABLE, "city", at=at)
        cities = [label.get_text() for label in ax.get_xticklabels()]
        assert cities == sorted(CITIES)
        assert ax.lines[0].get_ydata() == pytest.approx([model.predict(row.assign(city=city))[0] for city in cities])
    for name in "day", "price":
        ax = ph.plot.curve(model, pl.from_pandas(TABLE), name, at=row)
        steps, mean = ax.lines[0].get_data()
        assert steps[0] == TABLE[name].min()
        assert mean[-1] == pytest.approx(model.predict(row.assign(**{name: steps[-1]}))[0])
        ax.figure.canvas.draw()
    for features in ["paid", "member"], ["wait", "day"]:
        ph.plot.surface(model, TABLE, features).canvas.draw()
    with pytest.raises(ValueError, match="'order' has no values"):
        ph.plot.curve(model, TABLE, "order")


def test_a_model_without_a_history_says_so():
    with pytest.raises(ValueError, match="no history"):
        ph.plot.history(ph.PolyharmonicSpline().fit(X, Y))
