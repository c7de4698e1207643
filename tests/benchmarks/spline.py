"""PolyharmonicSpline beside SciPy's thin-plate RBFInterpolator: python -m tests.benchmarks.spline"""

import numpy as np
from scipy.interpolate import RBFInterpolator

import polyharm as ph

from .timing import duration, print_header, print_row, timed


def franke(X):
    x, y, z = 9 * X.T
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2 + (z - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10 - (z + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2 + (z - 5) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2 - (z - 5) ** 2)
    )


def ishigami(X):
    x, y, z = np.pi * (2 * X.T - 1)
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


def runge(X):
    return 1 / (1 + 25 * np.sum((2 * X - 1) ** 2, axis=1))


def main():
    rng = np.random.default_rng(0)
    X, queries = rng.random((5000, 3)), rng.random((50_000, 3))
    ph.PolyharmonicSpline().fit(X[:9], X[:9])  # imports scikit-learn
    print_header("Function", "Fit: polyharm", "SciPy", "Predict: polyharm", "SciPy", "Both", "RMSE / SciPy's")
    for function in (franke, ishigami, runge):
        ours, our_fit = timed(ph.PolyharmonicSpline().fit, X, function(X))
        our_values, our_predict = timed(ours.predict, queries)
        theirs, their_fit = timed(RBFInterpolator, X, function(X))
        their_values, their_predict = timed(theirs, queries)
        errors = [np.linalg.norm(values - function(queries)) for values in (our_values, their_values)]
        speed = (their_fit + their_predict) / (our_fit + our_predict)
        times = map(duration, (our_fit, their_fit, our_predict, their_predict))
        print_row(function.__name__.title(), *times, f"{speed:.1f}x", f"{errors[0] / errors[1]:.3f}")


if __name__ == "__main__":
    main()
