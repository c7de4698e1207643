import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils._test_common.instance_generator import PER_ESTIMATOR_XFAIL_CHECKS
from sklearn.utils.estimator_checks import parametrize_with_checks

import polyharm as ph
from polyharm.testing import assert_close

from ..cases import read_only, regression, seeds
from .helpers import classifier, regressor

X, Y = regression(400, 4, 2)
X_TEST, Y_TEST = regression(400, 4, 2, seed=7)
y, y_test = Y[:, 0], Y_TEST[:, 0]
labels, test_labels = (np.digitize(target, [-0.5, 0.5]) for target in (y, y_test))


def shared_with_sgd(estimator):
    """Shuffled batches differ between weighted and repeated rows, as in scikit-learn's own SGD."""
    name = "check_sample_weight_equivalence_on_dense_data"
    return (
        {} if isinstance(estimator, ph.PolyharmonicSpline) else {name: PER_ESTIMATOR_XFAIL_CHECKS[SGDClassifier][name]}
    )


@parametrize_with_checks(
    [ph.CascadeClassifier(effort=0.03), ph.CascadeRegressor(effort=0.03), ph.PolyharmonicSpline()],
    expected_failed_checks=shared_with_sgd,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_defaults_on_digits():
    pixels, test_pixels, digits, test_digits = train_test_split(*load_digits(return_X_y=True), random_state=0)
    assert classifier().fit(pixels, digits).score(test_pixels, test_digits) > 0.97


def test_device_arrays_stay_on_their_device(backend):
    on = backend.asarray
    features, test_features = on(X, "float32"), on(X_TEST, "float32")
    model = regressor(max_epochs=5).fit(features, on(Y, "float32"), on(np.ones(len(X)), "float32"))
    assert model.cascade_.backend == backend
    assert model.score(test_features, on(Y_TEST, "float32")) > 0.9
    outputs, pullback = model.vjp(test_features)
    results = [*model.predict(test_features, return_std=True), model.jacobian(test_features), pullback(outputs)]
    assert_close(model.to("numpy").predict(X_TEST), model.predict(X_TEST), 1e-4)

    model = classifier(max_epochs=5, class_weight="balanced").fit(features, on(labels + 5, "int64"))
    assert model.score(test_features, on(test_labels + 5, "int64")) > 0.85
    results += [
        model.predict(test_features),
        model.predict_proba(test_features),
        model.decision_function(test_features),
    ]
    assert all(map(backend.owns, results))

    names = np.array(["low", "mid", "high"])
    model = classifier(max_epochs=5, projection=4).fit(features, names[labels])
    assert set(model.predict(test_features)) == set(names)
    assert model.score(test_features, names[test_labels]) > 0.85


FORMS = {
    "list": np.ndarray.tolist,
    "frame": lambda rows: pd.DataFrame(rows, columns=list("abcd")),
    "nullable": lambda rows: pd.DataFrame(rows).astype("Float64"),
    "fortran": lambda rows: read_only(np.asfortranarray(rows)),
    "objects": lambda rows: rows.astype(object),
    "units": lambda rows: rows * [1e-9, 1e12, 3, 1] + [0, 0, -40, 1e4],
    "timestamps": lambda rows: (rows * 1e6 + 1.8e12).astype(np.int64),
    "float16": lambda rows: rows.astype(np.float16),
    "constant column": lambda rows: np.c_[rows, np.full(len(rows), 7.0)],
    "repeated columns": lambda rows: np.c_[rows, rows],
    "boolean column": lambda rows: pd.DataFrame(rows, columns=list("abcd")).assign(e=rows[:, 0] > 0),
}


FEW = slice(120)


@pytest.fixture(scope="module")
def reference():
    return regressor().fit(X[FEW], y[FEW])


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_features_does_not_change_the_score(form, reference):
    model = regressor().fit(FORMS[form](X[FEW]), y[FEW])
    tolerance = 0.02 if "column" in form else 2e-3
    assert model.score(FORMS[form](X_TEST), y_test) == pytest.approx(reference.score(X_TEST, y_test), abs=tolerance)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e30, 0), (100, 1.8e12)])
def test_the_targets_units_do_not_change_the_predictions(scale, offset, reference):
    predicted = regressor().fit(X[FEW], y[FEW] * scale + offset).predict(X_TEST)
    assert_close((predicted - offset) / scale, reference.predict(X_TEST), 1e-2)


def test_outliers_do_not_spoil_a_fit():
    features, targets = X.copy(), y.copy()
    features[:3, 0] = [1e12, -1e9, 1e30]
    assert regressor().fit(features, y).score(X_TEST, y_test) > 0.9
    targets[::50] += 500
    assert regressor(loss="huber").fit(X, targets).score(X_TEST, y_test) > 0.8


def test_rows_of_zero_weight_are_as_good_as_absent(reference):
    features, targets = np.r_[X[FEW], 1e6 * X[:50]], np.r_[y[FEW], np.full(50, 1e9)]
    model = regressor().fit(features, targets, sample_weight=targets != 1e9)
    assert_close(model.predict(X_TEST), reference.predict(X_TEST), 1e-3)


def test_weights_move_the_fit():
    features, targets = np.r_[X, X], np.repeat([0.0, 1.0], 400)
    weights = np.where(targets, 3.0, 1.0)
    assert regressor().fit(features, targets, weights).predict(X).mean() == pytest.approx(0.75, abs=0.08)
    assert classifier(class_weight={1: 3}).fit(features, targets).predict_proba(X)[:, 1].mean() == pytest.approx(
        0.75, abs=0.08
    )


def test_small_and_odd_shapes(rng):
    assert regressor().fit(X[:10], y[:10]).score(X[:10], y[:10]) > 0.9
    assert regressor().fit(X[:, :1], X[:, 0] ** 2).score(X[:, :1], X[:, 0] ** 2) > 0.95
    assert regressor().fit(X[:80].repeat(20, 0), y[:80].repeat(20)).score(X[:80], y[:80]) > 0.95
    assert regressor().fit(X, np.full(400, 3.0)).predict(X_TEST) == pytest.approx(3.0)
    assert regressor().fit(np.ones((99, 2)), y[:99]).predict(np.ones((1, 2))) == pytest.approx(y[:99].mean(), abs=0.2)
    wide = rng.standard_normal((300, 500)) + (np.arange(300) % 2)[:, None] * (np.arange(500) < 60)
    assert classifier().fit(wide[:100], np.arange(100) % 2).score(wide[100:], np.arange(200) % 2) > 0.9


def test_sorted_rows_and_rare_classes():
    order = np.argsort(labels)
    features, classes = np.r_[X[order], np.full((1, 4), 3.0)], np.r_[labels[order], 9]
    model = classifier().fit(features, classes)
    assert model.score(X_TEST, test_labels) > 0.85
    assert model.predict_proba(features[-1:])[0, -1] > 0.1, "the lone row is learned, and calibration keeps that"


def test_a_default_fit_finds_out_that_the_later_principal_axes_are_noise(rng):
    latent = rng.standard_normal((2600, 170)) * np.r_[np.full(4, 2.0), np.ones(166)]
    features, labels = latent @ rng.standard_normal((170, 330)), latent[:, 0] * latent[:, 1] + latent[:, 2] > 0
    model = ph.CascadeClassifier(effort=0.5, random_state=0).fit(features[:1600], labels[:1600])
    assert model.settings_["blend"]["mini_batches_on_leading_axes"] > 0.5
    assert model.score(features[1600:], labels[1600:]) > 0.75  # it varies from 0.77 to 0.82 with the seed


def test_wide_inputs_are_projected_only_if_that_keeps_the_signal(rng):
    latent = rng.standard_normal((1500, 10))
    features = latent @ rng.standard_normal((10, 330))
    assert regressor(max_epochs=2).fit(features, latent[:, 0]).settings_["projection"] == 160
    noise = rng.standard_normal((1500, 330))
    model = regressor(max_epochs=5).fit(noise[:1200], noise[:1200, 0])
    assert model.settings_["projection"] is None
    assert model.score(noise[1200:], noise[1200:, 0]) > 0.9


@pytest.mark.parametrize(
    "options",
    [{"loss": name} for name in ("squared_hinge", "squared", "huber", "kl", "cross_entropy")]
    + [{"optimizer": "sgd"}, {"optimizer": ph.SGD(loss="kl")}, {"average": False, "validation_fraction": 0}],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_loss_and_optimizer_classifies(options, n_classes):
    model = classifier(effort=0.2, **options).fit(X, np.minimum(labels, n_classes - 1))
    assert model.score(X_TEST, np.minimum(test_labels, n_classes - 1)) > 0.85


def test_probabilities_are_calibrated(rng):
    features = rng.standard_normal((8000, 3))
    truth = 1 / (1 + np.exp(1 - 2 * features[:, 0]))
    model = classifier(n_points=50).fit(features, rng.random(8000) < truth)
    assert np.abs(model.predict_proba(features)[:, 1] - truth).mean() < 0.045


def test_in_a_pipeline_and_a_grid_search():
    grid = {"cascadeclassifier__n_points": [0, 20]}
    search = GridSearchCV(make_pipeline(StandardScaler(), classifier(max_epochs=5)), grid, cv=2, n_jobs=2)
    assert search.fit(X, labels).score(X_TEST, test_labels) > 0.85


FRAME = pd.DataFrame(X, columns=["age", "height", "mass", "city"])


@pytest.mark.parametrize(
    ("features", "targets", "message"),
    [
        (FRAME.assign(mass=np.where(y > 0, np.inf, 1)), labels, "infinity in column 'mass'"),
        (FRAME.assign(mass=[f"{row},5" for row in range(400)]), labels, r"'mass'.*'\d+,5'"),
        (scipy.sparse.csr_array(X), labels, "[Ss]parse.*toarray"),
        (X, labels[:-1], "one label for each"),
        (X, np.zeros(400), "only one class"),
        (X, np.array([None] + ["a"] * 399), "missing labels"),
        (X, pd.Series([np.nan] + ["a", "b", "c"] * 133), "missing labels"),
        (X, np.ma.masked_equal(labels, labels[0]), "masked labels"),
        (X, y, "continuous"),
    ],
)
def test_bad_input_is_named_and_leaves_a_fitted_model_whole(features, targets, message):
    model = classifier(max_epochs=1).fit(X[:40, :2], labels[:40])
    before = model.predict_proba(X[:5, :2])
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(features, targets)
    np.testing.assert_array_equal(model.predict_proba(X[:5, :2]), before)


@pytest.mark.parametrize(("plain", "as_read"), [(bool, object), (bool, "boolean"), (int, object), (int, "Int64")])
def test_labels_keep_their_type_from_any_pandas_column(plain, as_read):
    clean = (y > 0).astype(plain)
    expected, found = (
        classifier(max_epochs=1).fit(X, targets).predict(X) for targets in (clean, pd.Series(clean).astype(as_read))
    )
    np.testing.assert_array_equal(found, expected, strict=True)


def test_mismatched_or_infinite_values_at_prediction_are_named():
    model = regressor(max_epochs=1).fit(FRAME, y)
    for features, message in [
        (FRAME.rename(columns={"mass": "weight"}), "weight"),
        (FRAME[FRAME.columns[::-1]], "same order"),
        (FRAME.assign(age=np.inf), "column 'age'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(features)


@settings(max_examples=10)
@given(
    seed=seeds,
    scaling=st.sampled_from(["robust", "ramps", None]),
    projection=st.sampled_from([None, 2]),
    kind=st.integers(0, 4),
)
def test_jacobians_match_finite_differences_in_the_users_units(seed, scaling, projection, kind):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-3, 3, 4) if scaling and kind < 4 else np.ones(4)
    options = {"scaling": scaling, "projection": projection, "dtype": "float64", "max_epochs": 2, "n_points": 20}
    model = [regressor(**options)] * 2 + [classifier(**options)] * 2 + [ph.PolyharmonicSpline(0.1)]
    model = clone(model[kind]).fit(X[:99] * units, [50 * y, Y * [1, 1e3], labels, labels > 0, Y][kind][:99])
    function, rows = getattr(model, "decision_function", model.predict), X_TEST[:6] * units
    differences = np.stack(
        [(function(rows + step) - function(rows - step)) / 2e-5 for step in 1e-5 * np.diag(units)], -1
    )
    jacobian = model.jacobian(rows)
    assert_close(jacobian * units, differences, 1e-4)
    outputs, pullback = model.vjp(rows)
    assert_close(outputs, function(rows), 1e-9)
    assert_close(pullback(outputs), np.einsum("rs,rsn->rn", outputs.reshape(6, -1), jacobian.reshape(6, -1, 4)), 1e-7)


def test_intervals_cover_and_widen_away_from_the_data(rng):
    features, targets = regression(4000, 3, 2)
    targets = 10 * targets + rng.standard_normal(targets.shape) * [1, 3]
    model = regressor(n_points=100).fit(features[:3000], targets[:3000])
    mean, deviation = model.predict(features[3000:], return_std=True)
    assert (np.abs(mean - targets[3000:]) < 1.645 * deviation).mean(axis=0) == pytest.approx([0.9, 0.9], abs=0.05)
    assert (model.predict(10 * features[3000:], return_std=True)[1].mean(axis=0) > 1.5 * deviation.mean(axis=0)).all()
    with pytest.raises(ValueError, match="held-out rows"):
        regressor(validation_fraction=0).fit(X[:50], y[:50]).predict(X, return_std=True)
