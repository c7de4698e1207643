"""A shop's table, and settings for a quick fit of it."""

import numpy as np
import pandas as pd

import polyharm as ph
from polyharm.features.columns import learn_columns
from polyharm.training.processes import ALONE

SMALL = {"n_points": 20, "hidden_widths": (8,), "max_epochs": 12, "scaling": "robust", "random_state": 0}


NUMPY = ph.get_backend("numpy")


CITIES = {"Oslo": 1.0, "Tromsø": -1.0, "$type": 0.0, "None": 0.5}


def shop(n_rows, seed=0):
    """A table with every kind of column, and a target that needs most of them."""
    rng = np.random.default_rng(seed)
    seconds = pd.to_timedelta(rng.integers(0, 700 * 86400, n_rows), "s")
    table = pd.DataFrame(
        {
            "price": np.where(rng.random(n_rows) < 0.2, np.nan, rng.uniform(-1, 1, n_rows)),
            "city": rng.choice(list(CITIES), n_rows),
            "member": rng.random(n_rows) < 0.5,
            "day": (pd.Timestamp("2021-01-01") + seconds).normalize(),
            "paid": (pd.Timestamp("2021-01-01", tz="UTC") + seconds[::-1]).tz_convert("Europe/Oslo"),
            "wait": pd.to_timedelta(rng.integers(0, 3600, n_rows), "s"),
            "items": pd.array(np.where(rng.random(n_rows) < 0.1, None, rng.integers(1, 9, n_rows)), dtype="Int64"),
            "order": [f"A{seed}x{row}" for row in range(n_rows)],
            "country": "NO",
            "note": None,
        }
    )
    y = table.price.fillna(1.5) + table.city.map(CITIES) + table.member + table.wait.dt.total_seconds() / 3600
    return table, y.to_numpy() + (table.day.dt.day_of_week >= 5).to_numpy()


def learned(column, library=pd.DataFrame, more_to_come=False):
    """What a lone column is read as, and its values."""
    X = library({"x": column, "other": np.zeros(len(column))})
    columns, matrix = learn_columns(X, NUMPY, ALONE, more_to_come=more_to_come)
    return columns, matrix.rows[:, 0]


def read(columns, cells):
    """The values of later cells of a `learned` column, which are the same together and alone."""
    X = pd.DataFrame({"x": cells, "other": 0.0})
    values = columns.read(X, NUMPY, "Model").rows[:, 0]
    alone = [columns.read(X[row : row + 1], NUMPY, "Model").rows[0, 0] for row in range(min(len(X), 20))]
    np.testing.assert_array_equal(alone, values[:20])
    return values


TABLE, Y = shop(700)
