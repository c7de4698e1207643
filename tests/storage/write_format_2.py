"""How the files in format-2 were made. It runs only with release 0.3.0, and is the pattern for the next format's.

`python -P -m tests.storage.write_format_2`, with that release ahead of this checkout on PYTHONPATH.
"""

import json
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import torch

import polyharm as ph
from polyharm.training.callbacks import EarlyStopping
from polyharm.training.losses import Huber

from ..cases import flat, regression
from ..paths import SAVED
from .saved import CHECKPOINT_OPTIMIZERS, FRAME, NAMES, ROWS, X, Y, answer, names_of, table

FOLDER = SAVED / "format-2"
SMALL = {"n_points": 8, "hidden_widths": (3,), "max_epochs": 2}
PLANE = np.random.default_rng(0).uniform(-1.5, 1.5, (500, 2))
MODULES = ["cascade", "one-cascade", "converged", "curves", "trees", "spline", "patches", "incomplete", "classifier"]


def regressor(**parameters):
    return ph.CascadeRegressor(random_state=0, **parameters)


def classifier(**parameters):
    return ph.CascadeClassifier(random_state=0, **parameters)


def narrow():
    """A default fit, but with cascades that take little room."""
    return mock.patch.multiple(
        "polyharm.estimators.fitting.defaults", _widths_and_batch_size=lambda *_: ((4,), 128), _point_count=lambda *_: 6
    )


def cascades():
    rng = np.random.default_rng(0)
    kinds = [ph.Octahedron(3), ph.Points(X[:4], 0.1, kernel=ph.Kernel(6, 200)), ph.Joined(ph.Points(X[4:8], 0.2))]
    yield "cascade", "array", ph.Cascade(ph.Package(kind, rng.random((kind.n_points, 3))) for kind in kinds)


def splines():
    yield "spline", "frame", ph.PolyharmonicSpline().fit(FRAME[:20], Y[:20, 0])
    noisy = Y[:40] + 0.05 * np.random.default_rng(0).standard_normal((40, 2))
    repeated = X[np.arange(40) % 35]
    automatic = ph.PolyharmonicSpline("auto", "auto", metric="auto")
    yield "auto-spline", "array", automatic.fit(repeated, noisy, np.arange(40) % 3 + 1)
    yield "complex-spline", "array", ph.PolyharmonicSpline(kernel="cubic").fit(X[:20], Y[:20, 0] + 1j * Y[:20, 1])
    yield "spline-from-format-1", "frame", ph.load(SAVED / "format-1" / "spline.safetensors")
    points, values = regression(300, 2, 1)
    with mock.patch("polyharm.splines.fitting._needs_patches", return_value=True):  # it would take 8,001 points
        patches = ph.PolyharmonicSpline().fit(points, values)
    yield "patches", "plane", patches


def surrogates():
    ridge = np.tanh(6 * (X[:, 0] + X[:, 1] ** 2 - X[:, 2]))
    yield "converged", "array", regressor(effort=0.5).fit(X[:100], ridge[:100])
    yield "idle-cascade", "frame", regressor(effort=0.2).fit(FRAME[:30], Y[:30])
    times = np.linspace(0, 1, 12)
    yield "curves", "array", regressor(effort=0.2).fit(X[:40], Y[:40, :1] * np.sin(3 * times) + Y[:40, 1:] * times)
    gradients = np.cos(2 * X[:15].sum(axis=1, keepdims=True)) * np.full(3, 2)
    yield "gradients", "array", regressor(effort=0.2).fit(X[:15], np.sin(2 * X[:15].sum(axis=1)), gradients=gradients)
    noisy = np.sin(4 * PLANE[:, 0]) * np.cos(3 * PLANE[:, 1]) + 0.01 * np.random.default_rng(1).standard_normal(500)
    with (  # patches, on a tenth of the rows that they would take
        mock.patch.multiple("polyharm.splines.fitting", _needs_patches=lambda *_: True, _FEW_POINTS=200),
        mock.patch.multiple("polyharm.estimators.fitting.regression", most_points=lambda _: 40, _DETAILED=np.inf),
    ):
        patched = regressor(validation_fraction=0.2).fit(PLANE, noisy)
    yield "regressor-with-patches", "plane", patched


def tables():
    rng = np.random.default_rng(0)
    rows, y = table(150, seed=0)
    stripes = np.floor(2 * PLANE[:, 0]) % 2 * (PLANE[:, 1] > 0)
    incomplete = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    with narrow():
        yield "table", "table", regressor(effort=0.2, dtype="float32").fit(rows, y)
        yield "table-classifier", "short table", classifier(effort=0.2).fit(rows.iloc[:, :6], y > np.median(y))
        yield "trees", "plane", regressor(effort=0.5, dtype="float32").fit(PLANE, stripes)
        yield "poisson", "array", regressor(effort=0.2, loss="poisson").fit(X, rng.poisson(np.exp(1 + Y)))
        yield "incomplete", "incomplete", regressor(effort=0.2).fit(incomplete[:60], Y[:60, 0])
        yield "classifier", "frame", classifier(effort=0.2, class_weight={"a": 2.0}).fit(FRAME, NAMES)


def single_cascades():
    yield "one-cascade", "frame", regressor(**SMALL, loss=Huber(2.0), scaling="ramps").fit(FRAME, Y)
    yield "one-cascade-classifier", "frame", classifier(**SMALL, projection=2).fit(FRAME, NAMES)
    yield "uncalibrated", "array", regressor(**SMALL, outputs="shared", validation_fraction=0).fit(X, Y)
    warm = regressor(effort=0.2).fit(FRAME[:30], Y[:30, 0]).set_params(warm_start=True, effort=1.0, **SMALL)
    yield "warm-start", "frame", warm.fit(FRAME[:100], Y[:100, 0])
    yield "partial-first-rows", "frame", regressor(**SMALL).partial_fit(FRAME[:40], Y[:40, 0])
    streamed, labelled = regressor(**SMALL), classifier(**SMALL)
    for seed in range(5):
        rows, y = regression(150, 3, 2, seed)
        frame = pd.DataFrame(rows, columns=FRAME.columns)
        streamed.partial_fit(frame, y[:, 0])
        labelled.partial_fit(frame, names_of(y))
    yield "partial-regressor", "frame", streamed
    yield "partial-classifier", "frame", labelled


def questions_for(model):
    if isinstance(model, ph.Cascade):
        return ["outputs", "jacobian"]
    if isinstance(model, ph.PolyharmonicSpline):
        return ["predictions", "deviations", "jacobian"]
    if isinstance(model, ph.CascadeClassifier):
        return ["probabilities", "jacobian", "importances"]
    if model.predictor_.deviation is None:
        return ["predictions", "jacobian", "importances"]
    return ["predictions", "deviations", "quantiles", "jacobian", "importances"]


def write_model(name, rows, model):
    ph.save(model, FOLDER / f"{name}.safetensors")
    (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
    expected = {"rows": rows}
    for question in questions_for(model):
        expected[question] = answer(question, model, ROWS[rows]).tolist()
    if name in MODULES:
        module = ph.nn.CascadeModule(model)
        with torch.no_grad():
            for values in module.values:
                values += 0.01  # as if torch had trained them
            expected["module"] = module(torch.tensor(np.asarray(ROWS[rows]))).tolist()
        (FOLDER / f"{name}.module").write_bytes(pickle.dumps(module))
    if name in ("partial-regressor", "partial-classifier"):
        model.partial_fit(FRAME, NAMES if name == "partial-classifier" else Y[:, 0])
        expected["continued"] = {"jacobian": model.jacobian(ROWS[rows]).tolist()}
    return expected


def write_checkpoint(name, optimizer):
    options = {"optimizer": optimizer, "batch_size": 40, "average": True, "validation": (X, Y)}
    options["early_stopping"] = EarlyStopping(9)
    start = ph.Cascade.from_widths([3, 4, 2])
    stopped = ph.train(start, X, Y, epochs=1, checkpoint=FOLDER / f"{name}.safetensors", **options)
    finished = ph.train(start, X, Y, epochs=3, **options)
    outputs = stopped.cascade(ROWS["array"]).tolist()
    return {"rows": "array", "outputs": outputs, "values after 3 epochs": flat(finished.cascade).tolist()}


def main():
    assert ph.__version__ == "0.3.0"
    FOLDER.mkdir()
    expected = {}
    for models in (cascades, splines, surrogates, tables, single_cascades):
        for name, rows, model in models():
            expected[name] = write_model(name, rows, model)
    for name, optimizer in CHECKPOINT_OPTIMIZERS.items():
        expected[name] = write_checkpoint(name, optimizer)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(answers)}" for name, answers in expected.items())
    (FOLDER / "expected.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
