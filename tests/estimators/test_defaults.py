"""The defaults are never clearly worse than a cross-validated linear model, and their uncertainty is honest."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polyharm as ph
from polyharm.features.fit_scaling import column_quantiles, robust_columns
from polyharm.learners.candidate import Candidate
from polyharm.learners.linear.learner import linear_candidate
from polyharm.selection.blend import blend
from polyharm.selection.folds import folds_for
from polyharm.testing import assert_close
from polyharm.uncertainty.probabilities import fit_logits

from ..tasks import task_of
from .helpers import classifier, coverage, regressor, rms

SLOPES = np.array([2.0, -1.0, 1.0, 0.5])


def linear_problem(kind, rng):
    """Features, the true signal, its noise, and the number of rows to train on."""
    hidden, noise = rng.standard_normal((1500, 4)), rng.standard_normal(1500)
    if kind == "few rows":
        return np.c_[hidden, rng.standard_normal((1500, 4))], hidden @ SLOPES, 1.5 * noise, 30
    if kind == "wide":
        X = hidden @ rng.standard_normal((4, 400)) + 3 * rng.standard_normal((1500, 400))
        return X, hidden @ SLOPES, noise, 80
    if kind == "skewed columns":
        X = np.exp(1.5 * hidden)
        return X, X @ SLOPES - 8, noise, 400
    if kind == "heavy tails":
        return hidden, hidden @ SLOPES, rng.standard_t(1.3, 1500), 400
    peaks = np.exp(-((np.linspace(0, 1, 40) - np.c_[[0.3, 0.5, 0.56, 0.7]]) ** 2) / 0.03)
    return (hidden * [9, 0.2, 9, 9]) @ peaks + 0.01 * rng.standard_normal((1500, 40)), 3 * hidden[:, 1], noise / 9, 300


KINDS = ["few rows", "wide", "skewed columns", "heavy tails", "faint peak"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_regressor_matches_ridge(kind, rng):
    ridge, scores = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 4, 21))), []
    for _ in range(4 if kind == "few rows" else 1):  # one draw of so few is mostly chance
        X, signal, noise, n = linear_problem(kind, rng)
        scores.append([m.fit(X[:n], (signal + noise)[:n]).score(X[n:], signal[n:]) for m in (regressor(), ridge)])
    ours, theirs = np.mean(scores, axis=0)
    assert ours > (0.98 if kind == "heavy tails" else theirs - 0.05)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("edges", [[0.0], [-1.5, 1.5]], ids=["two classes", "three"])
def test_the_classifier_matches_logistic_regression(kind, edges, rng):
    X, signal, noise, n = linear_problem(kind, rng)
    labels, logistic = np.digitize(signal + noise, edges), make_pipeline(StandardScaler(), LogisticRegression())
    models = classifier(effort=0.3), logistic
    ours, theirs = (log_loss(labels[n:], m.fit(X[:n], labels[:n]).predict_proba(X[n:])) for m in models)
    assert ours < 1.15 * theirs


@pytest.mark.parametrize("shape", [(60, 5), (20, 50)], ids=["primal", "dual"])
def test_the_linear_candidate_is_weighted_ridge_and_its_predictions_are_held_out(backend, shape, rng):
    X, weights = rng.standard_normal(shape) + 1e6, rng.integers(1, 4, shape[0]).astype(float)
    y = (X - 1e6) @ rng.standard_normal(shape[1]) + 0.3 * rng.uniform(-1, 1, shape[0])
    with backend.scope():
        task = task_of(X, y, weights=weights, backend=backend, learners="linear")
        folds = folds_for(task)
        candidate = linear_candidate(task, folds, 30_000)
        (term,), targets = candidate.terms, backend.to_host(task.data.encode(y[:, None]))
        inputs, fitted = (
            backend.to_host(array) for array in (term.inputs(X, "float64")[0], term.outputs(X, "float64"))
        )
    # Ridge's slopes are a positive multiple of the weighted errors' covariance with the inputs.
    pull, slopes = inputs.T @ (weights[:, None] * (targets - fitted)), term.function.slopes
    assert np.corrcoef(pull[:, 0], slopes[:, 0])[0, 1] > 0.999
    assert rms(candidate.held_out - folds.targets) > 1.05 * rms(fitted - targets)


@pytest.mark.parametrize("n_rows", [200, 8000])
@pytest.mark.parametrize("effect", [0.0, 0.03, 3.0])
def test_near_copies_of_a_column_get_huge_slopes_only_if_their_difference_matters(n_rows, effect, rng):
    x, difference, noise = rng.standard_normal((3, n_rows))
    task = task_of(np.c_[x, x + 1e-5 * difference], x + effect * difference + 0.5 * noise)
    (term,) = linear_candidate(task, folds_for(task), 30_000).terms
    largest = np.abs(term.function.slopes).max()
    assert largest > 1e4 if effect > 1 else largest < 10


def test_a_rare_row_that_breaks_a_dependence_rules_out_huge_slopes(rng):
    x, difference, noise = rng.standard_normal((3, 20_000))
    X, y = np.c_[x, x + 1e-5 * difference, np.zeros(20_000)], x + 0.3 * difference + 0.5 * noise
    for row in range(4):  # most of these are never held out
        rare = X.copy()
        rare[row, 1:] += 0.5  # the third column can cancel this row's difference, but no later row's
        task = task_of(rare, y)
        (term,) = linear_candidate(task, folds_for(task), 30_000).terms
        assert np.abs(term.outputs(np.array([[0.0, 0.5, 0.0]]), "float64")) < 10


def test_skewed_noise_does_not_pull_the_line_to_its_median(rng):
    X = rng.standard_normal((3000, 2))
    y = X[:, 0] + np.exp(1.3 * rng.standard_normal(3000))
    model = regressor(effort=0.2, learners=["linear", "cascade"]).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(np.exp(1.3**2 / 2), abs=0.25)


def test_a_blend_weighs_each_output_and_drops_what_does_not_pay(rng):
    task = task_of(rng.random((2000, 1)), rng.random((2000, 2)), validation_fraction=0.25)
    folds = folds_for(task)
    sizes = {"first": [1e-7, 0.1], "second": [0.1, 0.2], "poor": [3.0, 3.0]}
    offers = [Candidate(name, (), folds.targets + rng.normal(0, size, (2000, 2))) for name, size in sizes.items()]
    blended = blend(offers, task, folds)
    assert blended.settings["blend"] == pytest.approx({"first": 0.9, "second": 0.1}, abs=0.02)
    assert (blended.held_out - folds.targets).std(axis=0) == pytest.approx([1e-7, 0.1 * 0.8**0.5], rel=0.05)


@pytest.mark.parametrize(
    ("sizes", "bias", "is_mended"),
    [
        ([1, 1, 1], [0.15, 0, -0.15], False),
        ([1, 1, 1], [1.5, 0, -1.5], True),
        ([60, 40, 0.2], -np.log([60, 40, 0.2]), True),
    ],
)
def test_offsets_follow_the_classes_frequencies_unless_others_clearly_pay(sizes, bias, is_mended, rng):
    logits = 2 * rng.standard_normal((20_000, 3)) + np.log(sizes)
    labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    rows = SimpleNamespace(targets=np.eye(3)[labels], weights=np.ones(20_000))
    offsets = fit_logits([logits + bias], rows).offsets
    expected = np.mean(bias) - bias if is_mended else np.zeros(3)
    np.testing.assert_allclose(offsets - offsets.mean(), expected, atol=0.2 if is_mended else 0.08)


def test_a_rare_class_is_ranked_as_logistic_regression_ranks_it(rng):
    X = rng.standard_normal((60_000, 4))
    labels = rng.random(60_000) < expit(X @ SLOPES - 9)
    models = classifier(effort=0.2), LogisticRegression()
    ours, theirs = (m.fit(X[:8000], labels[:8000]).predict_proba(X[8000:])[:, 1] for m in models)
    assert roc_auc_score(labels[8000:], ours) > roc_auc_score(labels[8000:], theirs) - 0.01
    assert ours.mean() == pytest.approx(labels.mean(), rel=0.5)


@pytest.mark.parametrize("options", [{}, {"n_points": 200}], ids=["default", "one cascade"])
def test_copies_of_rows_do_not_narrow_the_intervals(options, rng):
    X = rng.standard_normal((2500, 4))
    y, copies = X @ SLOPES + rng.standard_normal(2500), np.tile(np.arange(500), 3)
    assert 0.82 < coverage(regressor(**options).fit(X[copies], y[copies]), X[500:], y[500:]) < 0.97


def test_groups_keep_the_intervals_honest_for_new_groups(rng):
    groups = np.arange(3000) // 10
    X = rng.standard_normal((300, 3))[groups] + 0.01 * rng.standard_normal((3000, 3))
    y = X[:, 0] + rng.standard_normal(300)[groups] + 0.1 * rng.standard_normal(3000)

    def covered(labels, **options):
        return coverage(regressor(**options).fit(X[:500], y[:500], groups=labels), X[500:], y[500:])

    assert covered(groups[:500], effort=0.2) > 0.8
    # A default fit would find these groups by itself. One cascade must be told.
    assert covered(None, n_points=100) < 0.7 < 0.8 < covered(groups[:500], n_points=100)


def test_a_few_large_groups_are_enough_to_show_a_curve(rng):
    X = rng.standard_normal((900, 2))
    labels = X[:, 0] + 2 * np.sin(2 * X[:, 1]) + 0.7 * rng.standard_normal(900) > 0
    assert classifier().fit(X, labels, groups=np.arange(900) % 3).score(X, labels) > 0.83


def test_columns_of_few_levels_are_learned_though_every_row_has_copies(rng):
    bits = rng.integers(2, size=(300, 3))
    assert classifier().fit(bits, bits.sum(axis=1) % 2).score(bits, bits.sum(axis=1) % 2) == 1


def test_a_trend_carries_on_and_the_deviation_grows_beyond_the_data(rng):
    x = rng.uniform(0, 10, (300, 1))
    model = regressor().fit(x, 3 * x[:, 0] + 0.01 * rng.standard_normal(300))
    mean, deviation = model.predict([[5.0], [12.0], [20.0]], return_std=True)
    assert mean == pytest.approx([15, 36, 60], rel=0.02)
    assert 20 * deviation[0] < deviation[1] < deviation[2]
    curve = regressor().fit(x, x[:, 0] ** 2)
    mean, deviation = curve.predict([[11.0], [15.0]], return_std=True)
    assert (np.abs(mean - [121, 225]) < 5 * deviation).all()


@pytest.mark.parametrize("n_rows", [1, 2, 3, 6, 15])
@pytest.mark.parametrize("options", [{}, {"n_points": 5}], ids=["default", "one cascade"])
def test_a_few_rows_give_a_deviation_and_quantiles(n_rows, options, rng):
    X, y = rng.random((n_rows, 2)), rng.standard_normal(n_rows)
    model = regressor(**options).fit(X, y)
    assert (model.predict(X + 0.1, return_std=True)[1] > 0.01).all()
    assert (np.diff(model.predict_quantiles(X, [0.1, 0.5, 0.9])) > 0).all()


@pytest.mark.parametrize(("share", "marks"), [(0.15, [-9999]), (0.6, [-9999]), (0.6, [9999]), (0.3, [-99, 999])])
def test_sentinels_leave_a_columns_readings_their_resolution(share, marks, rng):
    column, numpy = rng.random((2000, 1)), ph.get_backend("numpy")
    column[: int(share * 2000), 0] = rng.choice(marks, int(share * 2000))
    scaling = robust_columns(column_quantiles(numpy, column), np.ptp(column, axis=0))
    low, middle, high = scaling.apply(np.array([[0.0], [0.5], [1.0]]), numpy, "float64")[:, 0]
    assert min(middle - low, high - middle) > 0.04


@pytest.mark.parametrize("make", [regressor, classifier])
def test_rounding_in_a_constant_is_not_magnified(make, rng):
    X, amounts = rng.random((300, 2)), rng.uniform(1, 9, 300)
    rate = 0.3 * amounts / amounts
    X = np.c_[X, rate, np.where(np.arange(300) < 20, 0.7, rate)]
    assert len(np.unique(rate)) > 1
    model = make(effort=0.3).fit(X, np.sin(4 * X[:, 0]) + X[:, 1] if make is regressor else X[:, 0] > X[:, 1])
    answer = getattr(model, "decision_function", model.predict)
    assert_close(answer(X.astype(np.float32)), answer(X), 1e-3)


def test_huge_float32_weights_change_nothing(rng):
    X = rng.standard_normal((200, 2))
    y, weights = X[:, 0] * X[:, 1], np.full(200, 1e37, dtype=np.float32)
    assert_close(regressor().fit(X, y, weights).predict(X), regressor().fit(X, y).predict(X), 1e-2)


def test_thresholds_and_exact_values_are_learned(rng):
    X = np.c_[rng.random((6000, 2)), rng.integers(60, size=6000)]
    truth = np.sin(3 * X[:, 1]) + (X[:, 0] > 0.37) + (X[:, 2] == 41)
    y = truth + 0.2 * rng.standard_normal(6000)
    errors = regressor().fit(X[:3000], y[:3000]).predict(X[3000:]) - truth[3000:]
    assert rms(errors) < 0.08
    assert rms(errors[X[3000:, 2] == 41]) < 0.25


def test_effort_buys_work_and_accuracy(rng):
    X = rng.standard_normal((3000, 3))
    y = np.sin(2 * X[:, 0]) * np.cos(2 * X[:, 1]) + 0.02 * rng.standard_normal(3000)

    def fitted(effort):
        with mock.patch.object(ph.GaussNewton, "advance", autospec=True, side_effect=ph.GaussNewton.advance) as step:
            return regressor(effort=effort, learners="cascade").fit(X[:400], y[:400]), step.call_count

    (quick, quick_steps), (usual, usual_steps) = fitted(0.1), fitted(1)
    assert quick_steps < usual_steps / 2
    assert rms(usual.predict(X[1500:]) - y[1500:]) < rms(quick.predict(X[1500:]) - y[1500:])
