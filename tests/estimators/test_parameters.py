"""A parameter is used or refused, never ignored."""

import weakref

import numpy as np
import pytest

import polyharm as ph
from polyharm.training.losses import SquaredHinge

from ..cases import regression
from ..interrupts import interrupt_at

X, Y = regression(200, 4, 2)
LABELS = Y[:, 0] > 0
BASE = {"n_points": 10, "hidden_widths": (4,), "max_epochs": 2, "scaling": "robust", "random_state": 0}


def regressor(**options):
    return ph.CascadeRegressor(**BASE | options)


def test_the_cascade_and_its_run_are_as_described():
    options = {"hidden_widths": (7, 5), "n_points": 30, "outputs": "shared", "batch_size": 50, "max_epochs": 3}
    model = regressor(**options, dtype="float64", validation_fraction=0.25).fit(X, Y)
    (term,), cascade = model.predictor_.terms, model.cascade_
    assert (cascade.widths, cascade.copies, cascade.dtype) == ((4, 7, 5, 2), 1, "float64")
    assert cascade.packages[0].constellation.n_points == 9 + 30
    assert [record["step"] for record in model.history_] == [3, 6, 9]
    assert options.items() <= model.settings_.items()
    assert not term.scaling.has_ramps


def test_scalings_and_projections_are_as_described():
    scaling = regressor(scaling="ramps", projection=3).fit(X, Y).scaling_
    assert (scaling.has_ramps, scaling.n_outputs) == (True, 3)
    unscaled = regressor(scaling=None).fit(X, Y).scaling_
    np.testing.assert_array_equal(unscaled.apply(X, ph.get_backend("numpy"), "float64"), X)


@pytest.mark.parametrize(
    "options", [{"alpha": 50.0}, {"dropout": 0.3}, {"average": False}, {"loss": "huber"}, {"optimizer": "sgd"}], ids=str
)
def test_a_training_parameter_changes_the_model(options):
    assert np.abs(regressor(**options).fit(X, Y).predict(X) - regressor().fit(X, Y).predict(X)).max() > 1e-2


def test_without_early_stopping_every_epoch_is_run(rng):
    noise, options = rng.standard_normal(200), {"max_epochs": 25, "batch_size": 30}
    assert regressor(**options).fit(X, noise).n_iter_ < 25
    assert regressor(**options, early_stopping=False).fit(X, noise).n_iter_ == 25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": SquaredHinge()}, r"targets of \+1 and -1"),
        ({"optimizer": ph.GaussNewton(), "loss": "huber"}, "loss is 'huber', but the optimizer"),
        ({"optimizer": ph.GaussNewton(), "alpha": 3.0}, "alpha is 3.0, but the optimizer"),
        ({"optimizer": ph.GaussNewton(memory_limit=2**30), "memory_limit": 2**29}, "memory_limit is"),
        ({"optimizer": ph.GaussNewton(), "memory_limit": 100}, "memory_limit"),
        ({"optimizer": "sgd", "alpha": 3.0}, "alpha is for"),
        ({"n_points": 21_000}, "n_points is 21000"),
        ({"effort": 2}, "max_epochs fixes the work"),
        ({"effort": 0, "max_epochs": "auto"}, "effort is 0"),
        ({"validation_fraction": 1}, "below 1"),
        ({"dtype": "float16"}, "dtype is"),
        ({"optimizer": ph.SGD(1e6)}, "learned little|diverged"),
    ],
)
def test_what_cannot_be_used_is_refused(options, message):
    with pytest.raises((ValueError, MemoryError, ph.TrainingError), match=message):
        regressor(**options).fit(X, Y)


@pytest.mark.parametrize(
    "change",
    [{"hidden_widths": (5,)}, {"n_points": 0}, {"n_points": 20}, {"projection": 2}, {"outputs": "shared"}]
    + [{"scaling": name} for name in (None, "ramps")]
    + [{"dtype": "float64"}],
    ids=str,
)
def test_a_warm_start_refuses_to_change_its_cascade(change):
    model = regressor(warm_start=True).fit(X, Y).fit(X, Y)
    with pytest.raises(ValueError, match=f"{next(iter(change))} is .* Fit a new one"):
        model.set_params(**change).fit(X, Y)


def test_a_warm_start_takes_limits_that_its_rows_fell_short_of():
    model = regressor(warm_start=True, n_points=500, projection=9, scaling="ramps").fit(X[:15], Y[:15])
    assert model.fit(X, Y).n_iter_ == 4


def test_warm_starts_with_a_checkpoint_each_resume_and_a_budget_may_grow(tmp_path):
    def twice(**options):
        return regressor(warm_start=True, **options).fit(X, Y).fit(X, Y).predict(X)

    for _ in range(2):
        np.testing.assert_array_equal(twice(checkpoint=tmp_path / "warm"), twice())
    regressor(checkpoint=tmp_path / "grown", scaling="auto").fit(X, Y)
    assert regressor(checkpoint=tmp_path / "grown", scaling="auto", max_epochs=5).fit(X, Y).n_iter_ == 5


@pytest.mark.parametrize("step", [10, 150], ids=["in a pilot", "in a member"])
def test_ctrl_c_in_a_default_fit_leaves_a_classifier_that_resumes(step, tmp_path, monkeypatch):
    expected = ph.CascadeClassifier(random_state=0).fit(X, LABELS).predict_proba(X)
    model = ph.CascadeClassifier(random_state=0, checkpoint=tmp_path / "run")
    interrupt_at(monkeypatch, ph.GaussNewton, step)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, LABELS)
    assert model.score(X, LABELS) > 0.85
    np.testing.assert_array_equal(model.fit(X, LABELS).predict_proba(X), expected)


def test_a_moved_copy_is_not_kept_alive_by_the_original():
    model = regressor().fit(X, Y)
    moved = model.to("strict")
    moved.predict(X, return_std=True)
    term = weakref.ref(moved.predictor_.terms[0])
    del moved
    assert term() is None


def test_labels_may_be_strings_of_any_length():
    names = np.where(LABELS, "yes", "no").astype(np.dtypes.StringDType())
    assert ph.CascadeClassifier(**BASE).fit(X, names).classes_.tolist() == ["no", "yes"]
