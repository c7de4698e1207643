"""A small simulator, and how surrogates of it are fitted and scored."""

import numpy as np
from scipy.stats import qmc

import polyharm as ph

LOW, HIGH = np.array([1e-3, 200.0, -5.0]), np.array([0.05, 900.0, 5.0])


def simulate(X):
    return X[:, 1] * np.log(X[:, 0]) + 300 * np.sin(X[:, 2] + X[:, 1] / 400)


def gradients_of(X):
    wave = 300 * np.cos(X[:, 2] + X[:, 1] / 400)
    return np.stack([X[:, 1] / X[:, 0], np.log(X[:, 0]) + wave / 400, wave], axis=1)


def design(n_runs, seed=0):
    return qmc.scale(qmc.LatinHypercube(3, rng=seed).random(n_runs), LOW, HIGH)


X, NEW = design(100), design(500, seed=1)
y = simulate(X)


def fit(*arguments, options=None, **keywords):
    return ph.CascadeRegressor(random_state=0, **(options or {})).fit(*arguments, **keywords)


def error(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2) / np.mean((truth - truth.mean(axis=0)) ** 2))


def coverage(model, rows, truth):
    mean, deviation = model.predict(rows, return_std=True)
    return np.mean(np.abs(mean - truth) < 1.645 * deviation)
