"""The selector: honest held-out predictions, failures, Ctrl-C, the choice of learners, and workers."""

import distributed
import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import polyharm as ph
from polyharm.learners.candidate import Candidate, Findings
from polyharm.learners.cascade.converged import Converged
from polyharm.learners.cascade.mini_batches import MiniBatches, SharedFeatures
from polyharm.learners.learner import Brief, Outcome
from polyharm.learners.linear import Linear
from polyharm.learners.spline import Spline
from polyharm.selection.blend import blend
from polyharm.selection.folds import folds_for
from polyharm.selection.lineup import lineup
from polyharm.selection.selector import select
from polyharm.uncertainty.probabilities import fit_logits

from ..estimators.helpers import classifier, regressor, rms
from ..tasks import task_of


def wave(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]


X, NEW = np.random.default_rng(0).random((2, 120, 3))
y = wave(X) + 0.1 * np.random.default_rng(1).standard_normal(120)


@pytest.mark.parametrize("learner", ["linear", "spline", "cascade", "trees"])
@pytest.mark.parametrize("n_columns", [2, 60])
def test_no_learner_predicts_noise_on_the_rows_that_it_holds_out(rng, learner, n_columns):
    """Any skill on pure noise is a row's target reaching its own prediction."""
    table = (
        pd.DataFrame(rng.random((200, n_columns))).add_prefix("x").assign(site=rng.integers(60, size=200).astype(str))
    )
    task = task_of(table.assign(site="s" + table.site), rng.standard_normal(200), learners=learner, effort=0.2)
    model, folds, _ = select(lineup(task), task, folds_for(task))
    assert rms(model.held_out - folds.targets) > 0.95


def test_columns_that_were_picked_with_the_held_out_rows_do_not_flatter_a_spline(rng):
    model = regressor(learners=["linear", "spline"], effort=0.1).fit(rng.random((40, 1500)), rng.standard_normal(40))
    assert list(model.settings_["blend"]) == ["linear"]


@pytest.mark.parametrize("failure", [np.linalg.LinAlgError, FloatingPointError, MemoryError])
def test_a_learners_failure_does_not_end_the_fit(monkeypatch, failure):
    def fail(*_):
        raise failure

    monkeypatch.setattr(Spline, "learn", fail)
    model = regressor(learners=["linear", "spline"]).fit(X, y)
    assert list(model.settings_["blend"]) == ["linear"]
    monkeypatch.setattr(Linear, "learn", fail)
    with pytest.raises(failure):
        model.fit(X, y)


def test_ctrl_c_keeps_the_candidates_that_were_finished(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MiniBatches, "learn", interrupt)
    model = regressor()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert rms(model.predict(NEW) - wave(NEW)) < 0.08


@pytest.mark.parametrize(
    ("learner", "kinds"),
    [("linear", {"linear"}), ("trees", {"trees"}), ("cascade", {"cascade"}), ("spline", {"spline"})],
)
def test_a_user_chooses_the_learners(learner, kinds):
    model = regressor(learners=[learner], effort=0.2).fit(X, y)
    assert {term.kind for term in model.predictor_.terms} | {"linear"} == kinds | {"linear"}
    assert model.score(NEW, wave(NEW)) > 0.1


def test_learners_that_cannot_serve_are_named():
    with pytest.raises(ValueError, match="only 'spline', which can't be used for classes"):
        classifier(learners="spline").fit(X, y > 1)
    with pytest.raises(ValueError, match="forest"):
        regressor(learners=["forest"]).fit(X, y)


def test_the_workers_do_not_change_the_result(rng):
    def predictions(**parameters):
        return regressor(effort=0.2, **parameters).fit(X, np.c_[y, np.abs(X[:, 0] - X[:, 1])]).predict(NEW)

    alone = predictions(n_jobs=1)
    np.testing.assert_array_equal(predictions(), alone)
    np.testing.assert_array_equal(predictions(n_jobs=2), alone)
    options = {"processes": False, "dashboard_address": None, "n_workers": 1, "threads_per_worker": 2}
    with distributed.Client(**options), joblib.parallel_config(backend="dask"):
        np.testing.assert_array_equal(predictions(n_jobs=2), alone)

    rows = rng.random((15_000, 10))  # over a megabyte, which joblib would hand over in a file
    options = {"effort": 0.15, "learners": "cascade"}
    alone, shared = (regressor(n_jobs=n_jobs, **options).fit(rows, wave(rows)) for n_jobs in (1, 2))
    assert shared.settings_["members"] > 1
    np.testing.assert_array_equal(shared.predict(rows[:9]), alone.predict(rows[:9]))


@pytest.mark.parametrize(("step", "is_tried"), [(0, False), (0.5, True)])
def test_converging_cascades_are_tried_only_if_more_than_noise_is_left(monkeypatch, step, is_tried):
    tries, rng = [], np.random.default_rng(1)
    monkeypatch.setattr(Converged, "learn", lambda *_: tries.append(1) or Outcome())
    X = rng.uniform(-1, 1, (800, 1))
    y = np.sin(3 * X[:, 0]) + step * (X[:, 0] > 0.2) + 0.01 * rng.standard_normal(800)
    ph.CascadeRegressor(random_state=0).fit(X, y)
    assert bool(tries) == is_tried


def test_a_candidate_that_only_ranks_unlikely_classes_is_left_out(rng):
    logits = 6 * rng.standard_normal((6000, 10))
    task = task_of(logits, np.argmax(logits + rng.gumbel(size=logits.shape), axis=1))
    folds = folds_for(task)
    true = log_softmax(logits[folds.held_positions], axis=1)
    sharp, vague = np.maximum(true, -2.5), np.minimum(true, -4) + 3 * rng.standard_normal(true.shape)
    assert fit_logits([sharp, vague], folds).loss < 0.98 * fit_logits([sharp], folds).loss
    candidates = [Candidate("sharp", (), sharp), Candidate("vague", (), vague)]
    assert list(blend(candidates, task, folds).settings["blend"]) == ["sharp"]


@pytest.mark.parametrize(("noise", "is_tried"), [(0.05, True), (0.14, False), (0.3, True)])
def test_shared_features_are_tried_unless_a_credible_noise_explains_the_error(rng, noise, is_tried):
    rows = rng.standard_normal((2000, 8))
    task = task_of(rows, rows @ rng.standard_normal((8, 30)), target_transform=None)
    findings = Findings(np.array([noise]), np.zeros(1), False, list, [], None)
    brief = Brief(task, None, None, {"mini_batches": np.array([0.15])}, findings=findings)
    assert (SharedFeatures().promise(brief) < 1) == is_tried


def test_a_poor_quick_look_at_nearly_all_exact_rows_gets_the_whole_search(rng):
    rows = rng.random((901, 5))
    rows[:, 4] = rows[:, 4] > 0.5
    targets = np.sin(13 * rows[:, 0]) * np.sin(12 * rows[:, 1]) * np.cos(6 * rows[:, 2]) + rows[:, 3] * rows[:, 4]
    assert regressor(learners=["spline"]).fit(rows, targets).settings_["kernel"] == "gaussian"
