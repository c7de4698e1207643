"""Records of format 2 pass through its steps, and old estimators gain the parameters that they lack."""

import pickle

import numpy as np
import pytest

import polyharm as ph
from polyharm.estimators import fitted
from polyharm.records import container
from polyharm.records.migrations import estimators_2

X = np.linspace(0, 1, 8)[:, None]


class Subclass(ph.CascadeRegressor):
    def __init__(self, name):
        super().__init__()
        self.name = name


def test_a_step_sees_one_record_from_old_files_and_pickles_and_none_from_new_ones(tmp_path, monkeypatch):
    model = ph.CascadeRegressor(hidden_widths=(3,), n_points=0, max_epochs=1).fit(X, X[:, 0])
    seen = []

    def step(record):
        seen.append(record["settings"]["hidden_widths"])
        return record | {"history": []}

    def copies():
        ph.save(model, tmp_path / "model")
        return [ph.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]

    monkeypatch.setattr(estimators_2, "FIT_STEPS", [step])
    assert [copy.n_iter_ for copy in copies()] == [1, 1]
    monkeypatch.setattr(container, "FORMAT_VERSION", 2)
    monkeypatch.setattr(fitted, "FORMAT_VERSION", 2)
    assert [copy.n_iter_ for copy in copies()] == [0, 0]
    assert seen == [(3,), (3,)]


def test_an_old_checkpoint_passes_through_its_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "FORMAT_VERSION", 2)
    ph.train(ph.Cascade.from_widths([1, 1]), X, X, epochs=1, checkpoint=tmp_path / "run")
    monkeypatch.setattr(estimators_2, "CHECKPOINT_STEPS", [lambda tree: tree | {"new": 1}])
    assert container.read_tree(tmp_path / "run")["new"] == 1


@pytest.mark.parametrize(
    ("model", "lacking"),
    [
        (ph.CascadeRegressor(effort=2), "dropout"),
        (ph.CascadeClassifier(effort=2), "class_weight"),
        (ph.PolyharmonicSpline(0.5), "kernel"),
        (Subclass("mine"), "dropout"),
    ],
)
def test_a_pickle_gains_the_default_of_a_parameter_that_it_lacks(model, lacking):
    old = pickle.loads(pickle.dumps(model))
    delattr(old, lacking)
    assert vars(pickle.loads(pickle.dumps(old))) == vars(model)
