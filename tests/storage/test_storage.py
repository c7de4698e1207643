import os
import pickle
from unittest import mock

import joblib
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import polyharm as ph
from polyharm.testing import assert_close
from polyharm.training.losses import Huber

from ..cases import cases, regression
from ..interrupts import interrupt_at
from .saved import FRAME, NAMES, X, Y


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
        (lambda path: rewritten(path, polyharm="99"), "version 99.*upgrade"),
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


@pytest.mark.parametrize("options", [{"learners": "cascade"}, {"n_points": 100}], ids=["a blend", "one cascade"])
def test_ctrl_c_leaves_a_usable_estimator_that_resumes(tmp_path, monkeypatch, options):
    with mock.patch.object(ph.GaussNewton, "advance", autospec=True, side_effect=ph.GaussNewton.advance) as step:
        expected = ph.CascadeRegressor(random_state=0, **options).fit(X, Y).predict(X)
    model = ph.CascadeRegressor(random_state=0, checkpoint=tmp_path / "run", **options)
    interrupt_at(monkeypatch, ph.GaussNewton, step.call_count - 3)  # after the pilots, which save nothing
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert model.score(X, Y) > 0.8
    assert 3 in {ph.load(path).widths[0] for path in tmp_path.glob("run*")}
    np.testing.assert_array_equal(model.fit(X, Y).predict(X), expected)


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
