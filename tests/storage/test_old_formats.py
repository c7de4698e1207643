"""Models that earlier releases saved open whole. The expected answers are those that the release gave."""

import json
import pickle

import numpy as np
import pytest

import polyharm as ph
from polyharm.testing import assert_close
from polyharm.training.losses import Huber

from .test_storage import DATA, FRAME, NAMES, Y, answers

FOLDER = DATA / "format-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ESTIMATORS = [name for name, expected in EXPECTED.items() if "jacobian" in expected]
ROWS = 2 * FRAME[20:29]


@pytest.fixture(params=["safetensors", "pickle"])
def opened(request):
    def open_model(name):
        path = FOLDER / f"{name}.{request.param}"
        return ph.load(path) if request.param == "safetensors" else pickle.loads(path.read_bytes())

    return open_model


def assert_answers(model, expected):
    assert_close(model.jacobian(ROWS), expected["jacobian"], 1e-5)
    if "probabilities" in expected:
        assert_close(model.predict_proba(ROWS), expected["probabilities"], 1e-6)
    if "predictions" in expected:
        assert_close(model.predict(ROWS), expected["predictions"], 1e-6)
    if "deviations" in expected:
        assert_close(model.predict(ROWS, return_std=True)[1], expected["deviations"], 1e-4)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_answers_as_it_did_and_saves_again(opened, name, tmp_path):
    model = opened(name)
    ph.save(model, tmp_path / "again")
    for copy in (model, ph.load(tmp_path / "again"), pickle.loads(pickle.dumps(model))):
        assert_answers(copy, EXPECTED[name])
        assert list(copy.feature_names_in_) == list(FRAME.columns)
        assert repr(copy).startswith(type(model).__name__)


def test_parameters_labels_and_reports_are_kept(opened):
    classifier, regressor = opened("classifier"), opened("regressor")
    assert classifier.classes_.tolist() == ["007", "a", "日本"]
    assert (classifier.class_weight, classifier.settings_["projection"]) == ({"a": 2.0}, 2)
    assert (regressor.loss, regressor.hidden_widths, regressor.n_iter_) == (Huber(2.0), (3,), 2)
    assert regressor.history_[-1]["epoch"] == 2
    assert opened("binary-classifier").checkpoint == ph.Checkpoint("fit.safetensors", 9)
    assert opened("spline").smoothing_ == pytest.approx(0.01)


@pytest.mark.parametrize(("name", "y"), [("partial-regressor", Y[:, 0]), ("partial-classifier", NAMES)])
def test_partial_fit_goes_on_as_it_would_have(opened, name, y):
    model, expected = opened(name).partial_fit(FRAME, y), EXPECTED[name]["continued"]
    assert_close(model.jacobian(ROWS), expected["jacobian"], 1e-3)
    assert model.n_iter_ == 3


@pytest.mark.parametrize("name", ["classifier", "regressor", "spline"])
def test_files_of_the_first_release_open(name):
    expected = json.loads((FOLDER / "expected-0.1.json").read_text())[name]
    assert_close(answers(ph.load(FOLDER / f"{name}-0.1.safetensors")), np.array(expected), 1e-3)
