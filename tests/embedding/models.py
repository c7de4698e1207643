"""Small fitted models of every kind, and what their pure functions must give."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import polyharm as ph
from polyharm.splines.fitting import PATCHES_ABOVE

_SMALL = {"n_points": 8, "hidden_widths": (3,), "max_epochs": 3, "random_state": 0, "dtype": "float64"}


class Recipe(NamedTuple):
    """`kind` is a learner, "exact" or "patches" for a `PolyharmonicSpline`, or "classes" for a classifier."""

    kind: str
    n_outputs: int = 1
    is_table: bool = False
    is_warped: bool = False
    seed: int = 0


class Case(NamedTuple):
    """A model, its training rows and new ones as `as_rows` gives them, and its answers there by name."""

    model: object
    rows: np.ndarray
    answers: dict[str, np.ndarray]


RECIPES = [
    Recipe("exact", n_outputs=2),
    Recipe("patches"),
    Recipe("spline", is_warped=True),
    Recipe("cascade", n_outputs=2, is_table=True),
    Recipe("trees", is_table=True),
    Recipe("classes", is_table=True),
]


def for_drawn_recipes(test):
    """Runs a test on the `RECIPES`, and on some more that are drawn."""
    kinds = st.sampled_from(["linear", "spline", "cascade", "trees", "exact", "classes"])
    recipes = st.builds(Recipe, kinds, st.integers(1, 3), st.booleans(), st.booleans(), st.integers(0, 1000))
    for recipe in RECIPES:
        test = example(recipe=recipe)(test)
    few = settings(max_examples=settings.default.max_examples // 12, phases=[Phase.explicit, Phase.generate])
    return few(given(recipe=recipes)(test))  # shrinking would fit hundreds of models


@cache
def case_of(recipe):
    rng = np.random.default_rng(recipe.seed)
    X, y = _data(recipe, rng, {"patches": PATCHES_ABOVE + 1, "trees": 400}.get(recipe.kind, 70))
    model = _fitted(recipe, X, y)
    new, _ = _data(recipe, rng, 20)
    table = pd.concat([X[:10], new]) if isinstance(X, pd.DataFrame) else np.r_[X[:10], 1.2 * new]
    answers = {"jacobian": model.jacobian(table)}
    if recipe.kind == "classes":
        answers["prediction"] = model.decision_function(table)
    elif recipe.kind == "patches":
        answers["prediction"] = model.predict(table)
    else:
        answers["prediction"], answers["deviation"] = model.predict(table, return_std=True)
    return Case(model, model.as_rows(table), answers)


def _data(recipe, rng, n_rows):
    X = rng.uniform(-1, 1, (n_rows, 2 if recipe.kind == "patches" else 3))
    levels = rng.integers(3, size=n_rows)
    y = np.sin(2 * X[:, :1] + np.arange(recipe.n_outputs)) + X[:, 1:2] ** 2
    if recipe.kind == "trees":
        y += 2 * (X[:, 1:2] > 0.2) * (X[:, 2:] < 0)
    if recipe.is_table and recipe.kind != "exact":
        shops = rng.integers(40, size=n_rows)  # on enough rows, their effects are looked up in a table
        y += (levels + shops % 2)[:, None] + 0.05 * rng.standard_normal(y.shape)
        X[rng.random(n_rows) < 0.15, 2] = np.nan
        X = pd.DataFrame(X, columns=["a", "b", "c"])
        X["colour"], X["shop"] = np.array(["red", "green", "blue"])[levels], pd.Categorical(shops)
    if recipe.kind == "classes":
        return X, np.digitize(
            y[:, 0], np.quantile(y[:, 0], np.arange(1, recipe.n_outputs + 1) / (recipe.n_outputs + 1))
        )
    return X, y[:, 0] if recipe.n_outputs == 1 else y


def _fitted(recipe, X, y):
    if recipe.kind in ("exact", "patches"):
        model = ph.PolyharmonicSpline(kernel="cubic", smoothing=0).fit(X, y)
        assert model.predictor_.terms[0].function.kind == recipe.kind
        return model
    if recipe.kind == "classes":
        return ph.CascadeClassifier(**_SMALL).fit(X, y)
    options = _SMALL if recipe.kind == "cascade" else {"learners": [recipe.kind], "random_state": 0}
    model = ph.CascadeRegressor(**options).fit(X, y)
    if recipe.is_warped:  # a fit warps only the outputs that gain by it
        warped = replace(model.predictor_.output_map, warps=np.full(recipe.n_outputs, 0.3))
        model.fit_ = replace(model.fit_, predictor=replace(model.predictor_, output_map=warped))
    return model


def assert_answers(case, output, found, n_rows=None):
    """`found` must be the model's own answer for its first rows, within a millionth of the predictions' spread."""
    tolerance = 1e-6 * np.std(case.answers["prediction"])
    np.testing.assert_allclose(np.asarray(found), case.answers[output][:n_rows], rtol=0, atol=tolerance, strict=True)
