"""Models that earlier releases saved open whole. The expected answers are those that the release gave."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from sklearn.base import clone

import polyharm as ph
from polyharm.testing import assert_close
from polyharm.training.callbacks import EarlyStopping
from polyharm.training.losses import Huber

from ..cases import flat
from ..paths import SAVED
from .saved import CHECKPOINT_OPTIMIZERS, FRAME, NAMES, QUESTIONS, ROWS, X, Y, answer, table

#: For each "folder/name", the `ROWS` that the model was asked about, and its answers.
EXPECTED = {
    f"{folder}/{name}": answers
    for folder in ("format-1", "format-2")
    for name, answers in json.loads((SAVED / folder / "expected.json").read_text(encoding="utf-8")).items()
}
MODELS = [name for name in EXPECTED if "checkpoint" not in name]
# Many of the models work in float32, whose rounding differs between machines.
TOLERANCES = {"jacobian": 1e-4, "deviations": 1e-4, "quantiles": 1e-4}


def having(answer_name):
    return [name for name, answers in EXPECTED.items() if answer_name in answers]


@pytest.fixture(params=["safetensors", "pickle"])
def opened(request):
    def open_model(name):
        path = SAVED / f"{name}.{request.param}"
        return ph.load(path) if request.param == "safetensors" else pickle.loads(path.read_bytes())

    return open_model


def assert_answers(model, expected, tolerance=None):
    rows = ROWS[expected.get("rows", "frame")]
    questions = expected.keys() & QUESTIONS.keys()
    assert questions
    for question in questions:
        found, wanted = answer(question, model, rows), np.array(expected[question])
        np.testing.assert_array_equal(np.isnan(found), np.isnan(wanted))
        assert_close(np.nan_to_num(found), np.nan_to_num(wanted), tolerance or TOLERANCES.get(question, 1e-5), question)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_answers_as_it_did_and_saves_again(opened, name, tmp_path):
    model = opened(name)
    ph.save(model, tmp_path / "again")
    for copy in (model, ph.load(tmp_path / "again"), pickle.loads(pickle.dumps(model))):
        assert_answers(copy, EXPECTED[name])
    if not isinstance(model, ph.Cascade):
        assert repr(clone(model)) == repr(model)  # it has every parameter


@pytest.mark.parametrize("name", ["format-2/table", "format-2/converged", "format-2/regressor-with-patches"])
def test_a_file_opens_on_any_backend(name, backend):
    assert_answers(ph.load(SAVED / f"{name}.safetensors", backend), EXPECTED[name], 1e-3)


@pytest.mark.parametrize("name", having("module"))
def test_a_pickled_torch_module_answers_as_it_did(name):
    module = pickle.loads((SAVED / f"{name}.module").read_bytes())
    rows = torch.tensor(np.asarray(ROWS[EXPECTED[name]["rows"]]))
    for copy in (module, pickle.loads(pickle.dumps(module))):
        assert_close(copy(rows).detach(), EXPECTED[name]["module"], 1e-5)


@pytest.mark.parametrize("name", ["classifier", "regressor", "spline"])
def test_files_of_the_first_release_open(name):
    expected = json.loads((SAVED / "format-1/expected-0.1.json").read_text(encoding="utf-8"))[name]
    model, rows = ph.load(SAVED / f"format-1/{name}-0.1.safetensors"), FRAME[:9]
    found = model.predict_proba(rows) if name == "classifier" else model.predict(rows, return_std=True)
    assert_close(np.array(found), expected, 1e-3)


@pytest.mark.parametrize(
    ("classifier", "regressor"),
    [("format-1/classifier", "format-1/regressor"), ("format-2/one-cascade-classifier", "format-2/one-cascade")],
)
def test_parameters_labels_and_reports_are_kept(opened, classifier, regressor):
    classifier, regressor = opened(classifier), opened(regressor)
    assert classifier.classes_.tolist() == ["007", "a", "日本"]
    assert classifier.settings_["projection"] == 2
    assert (regressor.loss, regressor.hidden_widths, regressor.n_iter_) == (Huber(2.0), (3,), 2)
    assert regressor.history_[-1]["epoch"] == 2
    assert list(regressor.feature_names_in_) == list(FRAME.columns)


def test_rarer_parameters_and_reports_are_kept(opened):
    assert opened("format-1/binary-classifier").checkpoint == ph.Checkpoint("fit.safetensors", 9)
    assert opened("format-1/classifier").class_weight == opened("format-2/classifier").class_weight == {"a": 2.0}
    assert opened("format-1/spline").smoothing_ == pytest.approx(0.01)
    assert (opened("format-2/spline").smoothing, opened("format-2/complex-spline").kernel_) == (0, "cubic")
    kinds = {"number", "code", "boolean", "date", "duration", "category", "unused"}
    assert set(opened("format-2/table").feature_kinds_) == kinds


@pytest.mark.parametrize("name", having("continued"))
def test_partial_fit_goes_on_as_it_would_have(opened, name):
    model = opened(name)
    passes = model.n_iter_
    model.partial_fit(FRAME, NAMES if "classifier" in name else Y[:, 0])
    assert_close(model.jacobian(ROWS["frame"]), EXPECTED[name]["continued"]["jacobian"], 1e-3)
    assert model.n_iter_ == passes + 1


def test_partial_fit_goes_on_from_the_first_rows_that_it_kept(opened):
    model = opened("format-2/partial-first-rows")
    before = model.score(FRAME[100:], Y[100:, 0])
    assert model.partial_fit(FRAME[40:100], Y[40:100, 0]).score(FRAME[100:], Y[100:, 0]) > before


@pytest.mark.parametrize(
    ("name", "rows", "y"),
    [("idle-cascade", FRAME, Y), ("warm-start", FRAME, Y[:, 0]), ("table", *table(250, seed=2))],
    ids=["idle-cascade", "warm-start", "table"],
)
def test_a_warm_start_learns_from_more_rows(name, rows, y):
    model = ph.load(SAVED / f"format-2/{name}.safetensors")
    before = model.score(rows, y)
    assert model.set_params(warm_start=True).fit(rows, y).score(rows, y) > before


def resume(path, **options):
    options = {"batch_size": 40, "average": True, "validation": (X, Y), "early_stopping": EarlyStopping(9)} | options
    return ph.train(ph.Cascade.from_widths([3, 4, 2]), X, Y, epochs=3, checkpoint=path, **options)


@pytest.mark.parametrize("name", CHECKPOINT_OPTIMIZERS)
def test_a_checkpoint_of_format_2_loads_and_resumes(tmp_path, name):
    path, expected = shutil.copy(SAVED / f"format-2/{name}.safetensors", tmp_path), EXPECTED[f"format-2/{name}"]
    assert_answers(ph.load(path), expected)
    with pytest.raises(ValueError, match="other optimizer settings"):
        resume(path, optimizer=ph.SGD(0.02, adam=True))
    ends = []
    result = resume(path, optimizer=CHECKPOINT_OPTIMIZERS[name], callbacks=[ends.append])
    assert [end.steps for end in ends] == [8, 12]
    assert_close(flat(result.cascade), expected["values after 3 epochs"], 1e-4)


@pytest.mark.parametrize("name", CHECKPOINT_OPTIMIZERS)
def test_a_checkpoint_of_format_1_gives_its_cascade_and_is_left_alone_by_a_run(tmp_path, name):
    path = shutil.copy(SAVED / f"format-1/{name}.safetensors", tmp_path)
    with pytest.raises(ph.FileFormatError, match="load gives its cascade"):
        resume(path, optimizer=CHECKPOINT_OPTIMIZERS[name])
    assert_answers(ph.load(path), EXPECTED[f"format-1/{name}"])
