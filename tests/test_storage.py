import os
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import polyharm as ph
from polyharm.testing import assert_close
from polyharm.training.callbacks import EarlyStopping
from polyharm.training.losses import Huber
from polyharm.training.samplers import Stratified

from .cases import cases, flat, regression

X, Y = regression(150, 3, 2)
FRAME = pd.DataFrame(X, columns=["größe", "$array", "c"])
NAMES = np.array(["a", "007", "日本"], dtype=object)[np.digitize(Y[:, 0], [-0.5, 0.5])]
DATA = Path(__file__).parent / "data"


def fitted_estimators(backend="numpy"):
    small = {"n_points": 8, "hidden_widths": (3,), "max_epochs": 2, "backend": backend, "random_state": 0}
    return {
        "classifier": ph.CascadeClassifier(**small, class_weight={"a": 2.0}, projection=2).fit(FRAME, NAMES),
        "regressor": ph.CascadeRegressor(**small, loss=Huber(2.0), scaling="ramps").fit(FRAME, Y),
        "spline": ph.PolyharmonicSpline(0.01, backend=backend).fit(FRAME[:20], Y[:20, 0]),
    }


def answers(model):
    rows = FRAME[:9]
    return np.array(model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows, return_std=True))


@given(data=st.data())
def test_a_saved_cascade_is_identical_here_and_close_elsewhere(backend, tmp_path, data):
    cascade, rows, _ = data.draw(cases(backend))
    ph.save(cascade, tmp_path / "model")
    np.testing.assert_array_equal(ph.load(tmp_path / "model", backend)(rows), cascade(rows))
    assert_close(ph.load(tmp_path / "model")(rows), cascade(rows), 1e-4, floor=1)


def test_saved_estimators_are_whole(backend, tmp_path):
    for model in fitted_estimators(backend.name).values():
        ph.save(model, tmp_path / "model")
        joblib.dump(model, tmp_path / "joblib")
        for copy in (
            ph.load(tmp_path / "model", backend.name),
            pickle.loads(pickle.dumps(model)),
            joblib.load(tmp_path / "joblib"),
        ):
            np.testing.assert_array_equal(answers(copy), answers(model))
            np.testing.assert_array_equal(copy.predict(FRAME), model.predict(FRAME))
            assert (copy.get_params(), vars(copy).keys()) == (model.get_params(), vars(model).keys())
            assert list(copy.feature_names_in_) == list(FRAME.columns)
        assert_close(answers(ph.load(tmp_path / "model")), answers(model), 1e-3)


def test_partial_fit_goes_on_after_a_load(tmp_path):
    model = ph.CascadeRegressor(random_state=np.random.RandomState(0)).partial_fit(X, Y).partial_fit(X, Y)
    ph.save(model, tmp_path / "model")
    np.testing.assert_array_equal(
        ph.load(tmp_path / "model").partial_fit(X, Y).predict(X), model.partial_fit(X, Y).predict(X)
    )


def rewritten(path, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        return safetensors.numpy.save(file.get_tensors(), file.metadata() | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.read_bytes()[:-9], "truncated"),
        (lambda path: b"", "truncated"),
        (lambda path: (2**50).to_bytes(8, "little") + b"{}", "not a polyharm file"),
        (lambda path: pickle.dumps([1] * 99), "not a polyharm file"),
        (lambda path: path.read_bytes()[:-1] + b"\x07", "altered"),
        (lambda path: path.read_bytes().replace(b"1000.0", b"2000.0"), "altered"),
        (lambda path: safetensors.numpy.save({"w": np.ones(3)}), "did not write it"),
        (lambda path: rewritten(path, polyharm="3"), "version 3.*upgrade"),
    ],
)
def test_bad_files_are_named(tmp_path, damage, message):
    path = tmp_path / "model"
    ph.save(ph.Cascade.from_widths([3, 2, 1]), path)
    path.write_bytes(damage(path))
    with pytest.raises(ph.FileFormatError, match=message):
        ph.load(path)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    ph.save(ph.Cascade.from_widths([3, 1]), tmp_path / "model")

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ph.save(ph.Cascade.from_widths([5, 1]), tmp_path / "model")
    assert ph.load(tmp_path / "model").widths == (3, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def interrupt_at(monkeypatch, optimizer_class, call):
    advance, calls = optimizer_class.advance, iter(range(10**9))

    def advance_or_interrupt(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(optimizer_class, "advance", advance_or_interrupt)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": ph.GaussNewton(sample=0.6), "dropout": 0.1, "sampler": Stratified(NAMES)},
        {"optimizer": ph.SGD(0.01, adam=True), "average": True, "early_stopping": EarlyStopping(9, slowdown=0.5)},
    ],
)
@pytest.mark.parametrize("call", [0, 4, 10])
def test_an_interrupted_run_resumes_to_the_same_values(tmp_path, monkeypatch, options, call):
    def run(**extra):
        cascade = ph.Cascade.from_widths([3, 4, 2], outputs="shared")
        return ph.train(cascade, X, Y, batch_size=40, epochs=4, validation=(X, Y), **options, **extra)

    expected = run()
    interrupt_at(monkeypatch, type(options["optimizer"]), call)
    with pytest.raises(ph.TrainingInterrupted) as interruption:
        run(checkpoint=tmp_path / "run")
    assert interruption.value.result.steps == call
    np.testing.assert_array_equal(flat(ph.load(tmp_path / "run")), flat(interruption.value.result.cascade))
    resumed = run(checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(flat(resumed.cascade), flat(expected.cascade))
    assert [record["loss"] for record in resumed.history] == [record["loss"] for record in expected.history]


def test_ctrl_c_leaves_a_usable_estimator_that_resumes(tmp_path, monkeypatch):
    expected = ph.CascadeRegressor(random_state=0).fit(X, Y).predict(X)
    model = ph.CascadeRegressor(random_state=0, checkpoint=tmp_path / "run")
    interrupt_at(monkeypatch, ph.GaussNewton, 75)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert model.score(X, Y) > 0.8
    assert ph.load(tmp_path / "run").widths[-1] == 2
    np.testing.assert_array_equal(model.fit(X, Y).predict(X), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"T": np.r_[Y[:-1], -Y[-1:]]}, "data"),
        ({"batch_size": 41}, "batches"),
        ({"optimizer": ph.GaussNewton(3.0)}, "optimizer"),
        ({"seed": 1}, "settings"),
        ({"cascade": ph.Cascade.from_widths([3, 4, 2], seed=1)}, "starting values"),
    ],
)
def test_resuming_another_run_is_refused(tmp_path, change, message):
    call = {
        "cascade": ph.Cascade.from_widths([3, 4, 2]),
        "X": X,
        "T": Y,
        "batch_size": 40,
        "checkpoint": tmp_path / "run",
    }
    ph.train(**call, steps=3)
    with pytest.raises(ValueError, match=message):
        ph.train(**call | change)
    longer = ph.train(**call, epochs=2)
    np.testing.assert_array_equal(flat(longer.cascade), flat(ph.train(**call | {"checkpoint": None}, epochs=2).cascade))


KILLER = """
import os, signal, sys, time
import numpy as np
import polyharm as ph
from tests.cases import flat, regression

def run(**options):
    cascade = ph.Cascade.from_widths([3, 40, 40, 2])
    return ph.train(cascade, *regression(150, 3, 2), batch_size=16, progress=False, **options)

path, rng = sys.argv[1], np.random.default_rng(0)
checkpoint = ph.Checkpoint(path, seconds=0)
run(steps=1, checkpoint=checkpoint)
for _ in range(100):
    saved = os.stat(path).st_mtime_ns
    if not (child := os.fork()):
        run(steps=10**9, checkpoint=checkpoint)
    while os.stat(path).st_mtime_ns == saved:
        time.sleep(1e-3)
    time.sleep(rng.random() * 0.01)
    os.kill(child, signal.SIGKILL)
    os.wait()
    ph.load(path)
steps = run(steps=1, checkpoint=checkpoint).steps + 5
assert steps > 100
assert (flat(run(steps=steps, checkpoint=checkpoint).cascade) == flat(run(steps=steps).cascade)).all()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks, to restart quickly")
def test_100_kills_during_saves_leave_a_checkpoint_that_resumes(tmp_path):
    subprocess.run([sys.executable, "-c", KILLER, tmp_path / "run"], check=True, timeout=120, cwd=DATA.parents[1])


def test_a_checkpoint_is_refused_by_other_points_or_another_scaling(tmp_path):
    X, T = regression(40, 3, 1)

    def train_on(points):
        cascade = ph.Cascade([ph.Package(ph.Points(points, 0.1), np.zeros((5, 1)))])
        ph.train(cascade, X, T, epochs=1, checkpoint=tmp_path / "run")

    def fit_with(scaling):
        ph.CascadeRegressor(n_points=0, scaling=scaling, max_epochs=1, checkpoint=tmp_path / "fit").fit(X, T)

    for call, first, other in [(train_on, X[:5], X[5:10]), (fit_with, "robust", None)]:
        call(first)
        call(first)
        with pytest.raises(ValueError, match="can't be resumed"):
            call(other)
