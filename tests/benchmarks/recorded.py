"""Recorded runs of real simulators, and real surveys. Each is a .npz file in the data folder."""

import numpy as np
import pandas as pd

SIMULATORS = ("battery", "co2", "firesat", "ignition", "pv")
SURVEYS = ("sic97", "sic2004", "jura", "walker", "gps", "glacier", "rio", "baja", "argo", "albatite", "bunny")


def are_complete(y):
    return np.isfinite(y).reshape(len(y), -1).all(axis=1)


class Simulator:
    """Runs in the order of a Sobol sequence. Failed ones have NaN in y."""

    def __init__(self, arrays):
        self.arrays = arrays
        #: Whether errors are measured on the logarithm of y, which spans decades.
        self.is_logarithmic = "log_y" in self.arrays

    def design(self, n_runs, number=0, by_hand=False):
        """X, y, X_test, y_test. `by_hand` does an expert's work: it drops failed runs, and takes logarithms."""
        runs = 256 * number + np.arange(n_runs)
        X, y = self.arrays["X"][runs], self.arrays["y"][runs].astype(float)
        tested = are_complete(self.arrays["y_test"])
        X_test, y_test = self.arrays["X_test"][tested], self.arrays["y_test"][tested].astype(float)
        if by_hand:
            X, y = X[are_complete(y)], y[are_complete(y)]
            if self.is_logarithmic:
                y, y_test = np.log(y), np.log(y_test)
        return self._frame(X, by_hand), y, self._frame(X_test, by_hand), y_test

    def _frame(self, X, by_hand):
        frame = pd.DataFrame(X.astype(float))
        for column in self.arrays.get("log_columns", []) if by_hand else []:
            frame[column] = np.log(frame[column])
        return frame.astype(dict.fromkeys(self.arrays.get("categories", []), "category")).add_prefix("x")


def simulators(folder):
    return {name: Simulator(dict(np.load(folder / "simulators" / f"{name}.npz"))) for name in SIMULATORS}


def survey(folder, name):
    """X, y, X_test, y_test. The test rows are whole lines or holes."""
    with np.load(folder / "scattered" / f"{name}.npz") as arrays:
        X, y, is_test = arrays["X"], arrays["y"], arrays["test"]
    return X[~is_test], y[~is_test], X[is_test], y[is_test]
