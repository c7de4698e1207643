"""Loads and splits the benchmark's tables: a folder of NAME.npz files, each with X and y.

docs/benchmarks.md gives their sources.
"""

from pathlib import Path

import numpy as np

DEVELOPMENT = ("california", "kin8nm", "protein", "letter", "magic", "adult", "concrete")
HELD_OUT = ("power", "elevators", "pol", "pendigits", "spambase", "phoneme", "higgs")
CATEGORY_COLUMNS = {"adult": [1, 3, 5, 6, 7, 8, 9, 13]}


def load_table(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """X, with category codes one-hot encoded, and y: floats to regress on, or integer classes."""
    with np.load(Path(folder) / f"{name}.npz") as table:
        X, y = table["X"], table["y"]
    categories = CATEGORY_COLUMNS.get(name, [])
    one_hot = [X[:, [column]] == np.unique(X[:, column]) for column in categories]
    return np.hstack([np.delete(X, categories, axis=1), *one_hot]).astype(np.float32), y


def split(X: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
    """A shuffled 80/20 split with repeated rows on one side: X_train, y_train, X_test, y_test."""
    rng = np.random.default_rng(seed)
    _, group = np.unique(X, axis=0, return_inverse=True)
    in_test = (rng.permutation(group.max() + 1) < 0.2 * (group.max() + 1))[group]
    train, test = rng.permutation(np.flatnonzero(~in_test)), np.flatnonzero(in_test)
    return X[train], y[train], X[test], y[test]
