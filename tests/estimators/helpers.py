"""Seeded estimators, and measures of their errors."""

import numpy as np

import polyharm as ph


def regressor(**options):
    return ph.CascadeRegressor(**{"random_state": 0} | options)


def classifier(**options):
    return ph.CascadeClassifier(**{"random_state": 0} | options)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def coverage(model, X, y):
    mean, deviation = model.predict(X, return_std=True)
    return np.mean(np.abs(mean - y) < 1.645 * deviation)
