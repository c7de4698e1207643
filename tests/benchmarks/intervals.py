"""What 90% intervals cover where a task is hardest and easiest: python -m tests.benchmarks.intervals"""

import argparse
import warnings
from functools import partial

import numpy as np

import polyharm as ph

from .timing import print_header, print_row

N_QUERIES = 4000


def waves(generator, n_columns, frequency, count=30):
    """A random smooth function of about unit spread."""
    slopes, phases = generator.normal(0, frequency, (n_columns, count)), generator.uniform(0, 2 * np.pi, count)
    return lambda X: np.sin(X @ slopes + phases).sum(axis=1) / (count / 2) ** 0.5


def terrain(generator, n_rows):
    """Plains and mountains, with detail at every scale. Like the others, it gives X, y, and how hard each row is."""
    X = generator.random((n_rows + N_QUERIES, 2))
    roughness = np.exp(waves(generator, 2, 3)(X))
    detail = sum(waves(generator, 2, frequency)(X) * 5 / frequency for frequency in (10, 20, 40, 80, 160))
    return X, 3 * waves(generator, 2, 3)(X) + roughness * detail, roughness


def uneven_noise(generator, n_rows, n_columns):
    X = generator.random((n_rows + N_QUERIES, n_columns))
    noise = 0.1 * np.exp(0.8 * waves(generator, n_columns, 4 / n_columns**0.5)(X))
    return X, waves(generator, n_columns, 5 / n_columns**0.5)(X) + noise * generator.standard_normal(len(X)), noise


def grid(generator, n_levels, n_columns):
    """Exact values on a full grid. Queries are the harder, the nearer they are to its faces."""
    nodes = np.stack(np.meshgrid(*[np.linspace(0, 1, n_levels)] * n_columns), axis=-1).reshape(-1, n_columns)
    X = np.concat([nodes, generator.random((N_QUERIES, n_columns))])
    return X, waves(generator, n_columns, 4 / n_columns**0.5)(X), np.abs(X - 0.5).max(axis=1)


TASKS = {
    "Terrain, 600 points": partial(terrain, n_rows=600),
    "Terrain, 5,000 points": partial(terrain, n_rows=5000),
    "Uneven noise, 600 rows of 2 columns": partial(uneven_noise, n_rows=600, n_columns=2),
    "Uneven noise, 3,000 rows of 5 columns": partial(uneven_noise, n_rows=3000, n_columns=5),
    "Exact grid, 20²": partial(grid, n_levels=20, n_columns=2),
    "Exact grid, 8³": partial(grid, n_levels=8, n_columns=3),
    "Exact grid, 4⁴": partial(grid, n_levels=4, n_columns=4),
}
ESTIMATORS = {"spline": ph.PolyharmonicSpline, "regressor": partial(ph.CascadeRegressor, random_state=0)}


def coverages(estimator, task, seed):
    """Of all queries, of the hardest fifth, and of the easiest."""
    X, y, hardness = task(np.random.default_rng(seed))
    means, deviations = estimator().fit(X[:-N_QUERIES], y[:-N_QUERIES]).predict(X[-N_QUERIES:], return_std=True)
    is_covered = np.abs(means - y[-N_QUERIES:]) <= 1.645 * deviations
    easiest, *_, hardest = np.split(is_covered[np.argsort(hardness[-N_QUERIES:])], 5)
    return is_covered.mean(), hardest.mean(), easiest.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header("Task", *(f"{name}: all, hardest fifth, easiest" for name in options.estimators))
    for label, task in TASKS.items():
        cells = []
        for name in options.estimators:
            shares = np.mean([coverages(ESTIMATORS[name], task, seed) for seed in options.seeds], axis=0)
            cells.append(", ".join(f"{share:.0%}" for share in shares))
        print_row(label, *cells)


if __name__ == "__main__":
    main()
