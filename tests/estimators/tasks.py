"""Hypothesis strategies for whole tasks. A task is a function of its `Recipe`, which a failing test prints."""

import math
import random
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .layouts import LAYOUTS

N_NEW_ROWS = 600
_LEAST_READINGS = 30
_MOST_ACTIVE_COLUMNS, _MOST_FACTORS = 5, 9


@dataclass(frozen=True)
class Recipe:
    """What a task is made from. The defaults are the plainest task.

    Attributes:
        layout: One of `LAYOUTS`.
        noise: Its deviation, over the signal's.
        signal: 0 makes the targets pure noise.
        n_levels: Of a column of text, if not 0.
        missing: The share of the first column's values that are missing.
        weights: Whether the rows have unequal weights.
        groups: Whether the fit is told which rows belong together.
        same_units: Whether all columns share one unit, as coordinates do.
    """

    n_rows: int
    n_columns: int
    n_outputs: int = 1
    layout: str = "uniform"
    noise: float = 0.0
    signal: float = 1.0
    n_levels: int = 0
    missing: float = 0.0
    weights: bool = False
    groups: bool = False
    same_units: bool = False
    effort: float = 1.0
    seed: int = 0


class Task(NamedTuple):
    """Rows to fit, the other arguments of `fit`, and new rows to judge by. Targets have a spread of about 1."""

    X: Any
    y: np.ndarray
    arguments: dict
    X_new: Any
    y_new: np.ndarray


#: What an ordinary task is drawn from. A value that is listed twice is twice as likely.
CHOICES = {
    "n_columns": [1, 2, 2, 3, 3, 4, 5, 8, 20, 60, 170],
    "n_outputs": [1, 1, 1, 1, 2, 9, 30],
    "layout": list(LAYOUTS),
    "noise": [0.0, 0.0, 0.01, 0.1, 0.4],
    "n_levels": [0, 0, 0, 0, 2, 6, 31, 80],
    "missing": [0.0, 0.0, 0.0, 0.0, 0.02, 0.2],
    "weights": [False, False, True],
    "groups": [False, False, False, True],
    "effort": [1.0, 1.0, 1.0, 0.2, 0.2, 2.0],
}


def recipes(seeds, most_rows, least_rows=_LEAST_READINGS, **choices):
    """A recipe for each of the `seeds`, a strategy. The `choices` replace those of `CHOICES`.

    The seed picks every field. Left to Hypothesis, most of a few costly tasks would be tiny and nearly alike.
    """

    def recipe_of(seed):
        generator = random.Random(seed)
        fields = {name: generator.choice(values) for name, values in (CHOICES | choices).items()}
        n_rows = round(least_rows * (most_rows / least_rows) ** generator.random())
        if fields["layout"] == "twins":  # three rows are one reading
            n_rows = max(n_rows, 3 * _LEAST_READINGS)
        if fields["layout"] == "grid":  # it takes three values of each column
            fields["n_columns"] = min(fields["n_columns"], int(math.log(n_rows, 3)))
        return Recipe(n_rows, seed=seed, **fields)

    return seeds.map(recipe_of)


def task_of(recipe):
    """The task. X is an array, or a frame if it has text."""
    rng = np.random.default_rng(recipe.seed)
    design = LAYOUTS[recipe.layout](rng, recipe.n_rows, N_NEW_ROWS, recipe.n_columns)
    n_rows = len(design.rows)
    points = np.concat([design.rows, design.new_rows])
    # Twins share their level, their missing values and their noise.
    readings = np.concat([np.arange(n_rows) // design.copies, n_rows + np.arange(N_NEW_ROWS)])

    levels = rng.integers(max(recipe.n_levels, 1), size=len(points))[readings]
    y = recipe.signal * _signal(rng, points, levels, recipe.n_outputs)
    y += recipe.noise * rng.standard_normal(y.shape)[readings]
    if recipe.n_outputs == 1:
        y = y[:, 0]

    units = 10 ** rng.uniform(-2, 3, 1 if recipe.same_units else recipe.n_columns)
    X = points * units + rng.normal(0, 10, recipe.n_columns)
    X[rng.random(len(X))[readings] < recipe.missing, 0] = np.nan
    if recipe.n_levels:
        X = pd.DataFrame(X).add_prefix("x").assign(site=[f"site {level}" for level in levels])

    arguments = {}
    if recipe.weights:
        arguments["sample_weight"] = rng.uniform(0.5, 2, n_rows)
    if recipe.groups:
        arguments["groups"] = design.groups
    return Task(X[:n_rows], y[:n_rows], arguments, X[n_rows:], y[n_rows:])


def _signal(rng, points, levels, n_outputs):
    """Mixtures of a few smooth functions of the first columns, each shifted by the row's level."""
    active = points[:, :_MOST_ACTIVE_COLUMNS]
    shape = (active.shape[1], min(n_outputs, _MOST_FACTORS))
    frequencies, phases = rng.normal(0, 2 / shape[0] ** 0.5, shape), rng.uniform(0, 6, shape[1])
    factors = np.sin(active @ frequencies + phases) + active @ rng.normal(0, 0.3, shape)
    factors += rng.normal(0, 0.5, (levels.max() + 1, shape[1]))[levels]
    y = factors @ rng.standard_normal((shape[1], n_outputs))
    return y / y.std(axis=0)


def with_classes(task, n_classes):
    """A task of one target, cut into classes of about equal size."""
    edges = np.quantile(task.y, np.linspace(0, 1, n_classes + 1)[1:-1])
    return task._replace(y=np.digitize(task.y, edges), y_new=np.digitize(task.y_new, edges))


def with_indicators(task, classes):
    """The task with a target of 0 or 1 for each class, so that probabilities are judged by their squared errors."""
    return task._replace(y=1.0 * (task.y[:, None] == classes), y_new=1.0 * (task.y_new[:, None] == classes))


def with_junk(task, rows):
    """The task with absurd numbers, an unknown level and an absurd target in the `rows` of a mask."""
    X, y = task.X.copy(), task.y.copy()
    y[rows] = 9999
    if isinstance(X, pd.DataFrame):
        X.loc[rows] = [7e9] * (X.shape[1] - 1) + ["junk"]
    else:
        X[rows] = 7e9
    return task._replace(X=X, y=y)
