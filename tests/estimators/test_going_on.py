"""Warm starts and `partial_fit`."""

import pickle

import numpy as np
import pytest
from scipy.special import expit

import polyharm as ph
from polyharm.data.dataset import Dataset
from polyharm.testing import assert_close

from ..paths import SAVED
from ..storage.saved import FRAME, Y
from .helpers import classifier, coverage, regressor, rms

RNG = np.random.default_rng(0)
X = RNG.standard_normal((6000, 3))
TRUTH = np.sin(2 * X[:, 0]) + X[:, 1]
y = TRUTH + 0.3 * RNG.standard_normal(6000)
CHANCES = expit(2 * TRUTH - 2)
LABELS = RNG.random(6000) < CHANCES
SMALL = {"n_points": 0, "hidden_widths": (4,), "max_epochs": 1, "scaling": "robust"}


@pytest.fixture
def sides(monkeypatch):
    """For each run, the first column of the rows that it trains on, and of those that it validates on."""
    record, source = {"training": [], "validation": []}, Dataset.source

    def recorded(data, *arguments, **options):
        record["training" if "batch_size" in options else "validation"].append(set(data.take(data.X)[:, 0]))
        return source(data, *arguments, **options)

    monkeypatch.setattr(Dataset, "source", recorded)
    return record


@pytest.mark.parametrize("sizes", [(300, 330, 600), (5000, 5500, 6000)], ids=["every key kept", "the least keys"])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_warm_start_never_validates_on_rows_that_it_trained_on(sides, sizes, grouped, rng):
    model, trained = regressor(warm_start=True, **SMALL), set()
    for seed, size in enumerate(sizes):
        rows = rng.permutation(size)
        model.set_params(random_state=seed).fit(X[rows], y[rows], groups=rows % 97 if grouped else None)
        model = pickle.loads(pickle.dumps(model))
        trained |= sides["training"][-1]
        assert len(sides["validation"][-1]) > 0.07 * size
        assert not sides["validation"][-1] & trained


def test_a_warm_start_from_an_old_file_holds_nothing_out_and_keeps_its_calibration():
    model = ph.load(SAVED / "format-1/regressor.safetensors")
    deviation = model.predictor_.deviation
    model.set_params(warm_start=True).fit(FRAME, Y)
    assert [record["epoch"] for record in model.history_] == [1, 2, 3, 4]
    assert "validation_loss" not in model.history_[-1]
    np.testing.assert_array_equal(model.predictor_.deviation.coefficients, deviation.coefficients)


def test_a_warm_start_goes_on_and_a_users_validation_set_is_used():
    test = X[400:800], y[400:800]
    model = regressor(max_epochs=1, warm_start=True, alpha=1e4).fit(X[:400], y[:400], validation=test)
    first = model.score(*test)
    assert model.history_[0]["validation_loss"] == pytest.approx((1 - first) * test[1].var() / y[:400].var(), rel=1e-3)
    assert model.set_params(max_epochs=5, alpha="auto").fit(X[:400], y[:400], validation=test).score(*test) > first
    assert [record["epoch"] for record in model.history_] == list(range(1, 7))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("make", [regressor, classifier])
def test_going_on_from_a_default_fit_keeps_what_it_knew_and_learns_more(make, method):
    targets, truth = (y, TRUTH) if make is regressor else (LABELS, CHANCES)
    is_old = X[:, 1] < 0.5

    def errors(model):
        answers = model.predict(X) if make is regressor else model.predict_proba(X)[:, 1]
        return rms((answers - truth)[is_old]), rms((answers - truth)[~is_old])

    model = make(effort=0.3).fit(X[is_old][:1000], targets[is_old][:1000]).set_params(warm_start=True)
    old, new = errors(model)
    assert errors(getattr(model, method)(X[is_old][-40:], targets[is_old][-40:]))[0] < 2 * old
    assert errors(getattr(model, method)(X[3000:], targets[3000:]))[1] < new


@pytest.mark.parametrize(("unit", "offset"), [(1e-4, 0), (1, 1e4)])
def test_a_stream_from_one_row_finds_its_scale_and_its_errors(unit, offset):
    model, features, targets = regressor(), X * unit + offset, y / unit + offset
    for rows in np.split(np.arange(3000), [1, 2, 3, *range(50, 3000, 100)]):
        model.partial_fit(features[rows], targets[rows])
    assert model.score(features[3000:], targets[3000:]) > 0.9
    assert coverage(model, features[3000:], targets[3000:]) == pytest.approx(0.9, abs=0.04)
    assert model.fit_.progress.stream.reservoir is None


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("first_call", ["partial_fit", "fit"])
def test_a_stream_learns_a_column_that_was_constant_at_first(first_call, unit, rng):
    years = np.repeat([2021, 2022, 2023], 1000)
    features, targets = np.c_[X[:3000], years * unit], y[:3000] + 2 * (years - 2021)
    model = getattr(regressor(n_points=0, max_epochs=1), first_call)(features[:1000], targets[:1000])
    for rows in np.split(np.r_[1000:3000, rng.permutation(3000)], 10):
        model.partial_fit(features[rows], targets[rows])
    assert model.score(features, targets) > 0.9


def test_a_streams_probabilities_are_calibrated_and_an_undeclared_class_is_refused():
    model = classifier()
    for rows in np.split(np.arange(6000), [1, *range(200, 6000, 200)]):
        model.partial_fit(X[rows], LABELS[rows], classes=[False, True])
    assert np.abs(model.predict_proba(X)[:, 1] - CHANCES).mean() < 0.05
    with pytest.raises(ValueError, match=r"class 7.*classes="):
        model.partial_fit(X[:2], [0, 7])
    assert model.n_iter_ == 31


def test_passes_over_the_same_rows_do_not_narrow_the_intervals():
    model = regressor()
    for _ in range(40):
        model.partial_fit(X[:150], y[:150])
    assert coverage(model, X[150:], y[150:]) > 0.85


@pytest.mark.parametrize("make", [regressor, classifier])
def test_a_stream_goes_on_alike_after_being_saved_or_moved(make, backend, tmp_path):
    targets, extra = (y, {}) if make is regressor else (LABELS, {"classes": [False, True]})
    model = make().partial_fit(X[:30], targets[:30], **extra).partial_fit(X[30:40], targets[30:40])
    ph.save(model, tmp_path / "model")
    copies = [ph.load(tmp_path / "model"), model.to(backend), model]
    loaded, moved, original = (copy.partial_fit(X[40:90], targets[40:90]).jacobian(X[:5]) for copy in copies)
    np.testing.assert_array_equal(loaded, original)
    assert_close(moved, original, 1e-2)
