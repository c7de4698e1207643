"""The rows that the saved models were fitted to and asked about, and the questions. None of it may change."""

import numpy as np
import pandas as pd

import polyharm as ph
from polyharm.training.losses import Huber
from polyharm.training.schedules import RobbinsMonro, ScheduledAlpha

from ..cases import regression


def names_of(y):
    return np.array(["a", "007", "日本"], dtype=object)[np.digitize(y[:, 0], [-0.5, 0.5])]


X, Y = regression(150, 3, 2)
FRAME = pd.DataFrame(X, columns=["größe", "$array", "c"])
NAMES = names_of(Y)
CHECKPOINT_OPTIMIZERS = {
    "checkpoint-gauss-newton": ph.GaussNewton(ScheduledAlpha(ph.RelativeAlpha(0.3), RobbinsMonro()), loss=Huber(2.0)),
    "checkpoint-adam": ph.SGD(0.01, adam=True),
}


def table(n_rows, seed):
    """A column of every kind, in every form that release 0.3.0 read, and a target that follows most of them."""
    rng = np.random.default_rng(seed)
    moments = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700 * 24, size=n_rows), "h"))
    number, minutes, shop = rng.standard_normal(n_rows), rng.integers(600, size=n_rows), rng.integers(45, size=n_rows)
    flag, code, city = rng.random(n_rows) < 0.4, rng.integers(4, size=n_rows), rng.integers(4, size=n_rows)
    missing = np.arange(n_rows) % 7 == 3
    columns = {
        "number": np.where(missing, np.nan, number),
        "boolean": flag,
        "city": np.array(["Bergen", "Oslo", "San  José ", ""])[city],
        "cased": rng.choice(["mW", "MW"], n_rows),
        "categorical": pd.Categorical(rng.choice([10, 20, 30], n_rows)),
        "many levels": [f"shop {level}" for level in shop],
        "date": moments,
        "zoned": moments.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
        "fixed offset": moments.dt.tz_localize("+05:30"),
        "duration": pd.to_timedelta(minutes, "min"),
        "identifier": [f"order-{seed}-{row}" for row in range(n_rows)],
        "number as text": np.where(missing, "n/a", [f" {value:.2e}" for value in rng.random(n_rows)]),
        "code as text": code.astype(str),
        "postcode": rng.choice(["02134", "10001", "00501"], n_rows),
        "boolean as text": rng.choice(["true", "FALSE"], n_rows),
        "date as text": moments.dt.strftime("%Y/%m/%d %H:%M"),
        "offset as text": moments.dt.strftime("%Y-%m-%dT%H:%M+01:00"),
        "duration as text": [f"{total // 60}:{total % 60:02}" for total in minutes[::-1]],
    }
    y = np.sin(number) + flag + (city == 1) + code % 2 + np.cos(shop) + minutes / 300 + np.cos(moments.dt.hour / 4)
    return pd.DataFrame(columns), y.to_numpy()


def _table_rows():
    rows, _ = table(9, seed=1)
    rows.loc[0, ["city", "many levels"]] = "unseen"
    rows.loc[1, ["date", "zoned", "duration"]] = None
    return rows


#: Some of these rows lie outside the training rows.
ROWS = {"frame": 2 * FRAME[20:29], "array": 2 * X[20:29], "plane": 2 * X[20:29, :2], "table": _table_rows()}
ROWS["short table"] = ROWS["table"].iloc[:, :6]
ROWS["incomplete"] = np.where(np.eye(9, 3), np.nan, ROWS["array"])

QUESTIONS = {
    "outputs": lambda cascade, rows: cascade(rows),
    "predictions": lambda model, rows: model.predict(rows),
    "deviations": lambda model, rows: model.predict(rows, return_std=True)[1],
    "quantiles": lambda model, rows: model.predict_quantiles(rows, [0.05, 0.5, 0.9]),
    "probabilities": lambda model, rows: model.predict_proba(rows),
    "jacobian": lambda model, rows: model.jacobian(rows),
    "importances": lambda model, rows: model.feature_importances_,
}


def answer(question, model, rows):
    """A model's answer as real numbers. A complex one has its two parts on a first axis."""
    result = np.asarray(QUESTIONS[question](model, rows))
    if np.iscomplexobj(result):
        return np.stack([result.real, result.imag])
    return result
