"""Scores and class weights, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, r2_score

import polyharm as ph

from ..cases import regression

X, Y = regression(200, 3, 2)
QUICK = {"n_points": 0, "max_epochs": 1, "random_state": 0}


@pytest.mark.parametrize("size", [1.0, 1e307])
def test_weighted_scores_are_scikit_learns(backend, size):
    weights, labels = np.where(Y[:, 0] > 0.5, 1.0, 0.05), (Y[:, 0] > 0.3).astype(np.int64)
    regressor, classifier = ph.CascadeRegressor(**QUICK).fit(X, Y), ph.CascadeClassifier(**QUICK).fit(X, labels)
    expected = (
        r2_score(Y, regressor.predict(X), sample_weight=weights),
        accuracy_score(labels, classifier.predict(X), sample_weight=weights),
    )
    rows, targets, placed_weights = (backend.asarray(array, "float64") for array in (X, Y, size * weights))
    found = (
        regressor.to(backend).score(rows, targets, placed_weights),
        classifier.to(backend).score(rows, backend.asarray(labels, "int64"), placed_weights),
    )
    assert found == pytest.approx(expected, abs=1e-5)


def test_balanced_weights_make_the_classes_count_alike():
    labels = Y[:, 0] > 0.7
    by_hand = {False: 1 / np.sum(~labels), True: 1 / np.sum(labels)}
    balanced, expected = (
        ph.CascadeClassifier(**QUICK, class_weight=weights).fit(X, labels).predict_proba(X)
        for weights in ("balanced", by_hand)
    )
    np.testing.assert_allclose(balanced, expected, atol=1e-4)
