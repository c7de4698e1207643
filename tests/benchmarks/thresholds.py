"""The regressor's error on either side of each size at which its work changes: python -m tests.benchmarks.thresholds"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.stats import gmean

import polyharm as ph

from .simulators import relative_error
from .timing import print_header, print_row

USUAL = {"rows": 200, "columns": 4, "outputs": 1, "levels": 0}
#: The size that changes, its last value before the change, and any other sizes that the change needs.
THRESHOLDS = [
    *[("rows", count, {}) for count in (43, 150, 350, 500, 600, 900, 4000, 5000)],
    *[("columns", count, {}) for count in (4, 12, 32, 49, 100, 300)],
    ("columns", 320, {"rows": 1100}),
    *[("outputs", count, {"rows": 120}) for count in (3, 6, 12, 14)],
    ("levels", 30, {"rows": 600}),
]
N_TEST, MOST_ROWS, MOST = 1000, 5001, 321


def error_of(seed, noise, rows, columns, outputs, levels):
    """A smaller task is a part of a larger one with the same seed. The error is that of the first output."""
    generator = np.random.default_rng(seed)
    X = generator.uniform(-1, 1, (N_TEST + MOST_ROWS, MOST))[: N_TEST + rows]
    factors = np.sin(X[:, :3] @ generator.normal(0, 1.5, (3, 5)) + generator.uniform(0, 6, 5))
    truth = factors @ generator.standard_normal((5, MOST))[:, :outputs]
    errors = noise * generator.standard_normal((N_TEST + MOST_ROWS, 16))[: N_TEST + rows, :outputs]
    table = pd.DataFrame(X[:, :columns]).add_prefix("x")
    if levels:
        level = ((X[:, -1] + 1) / 2 * levels).astype(int)
        table["site"], truth = [f"site {number}" for number in level], truth + generator.normal(0, 1, (MOST, 1))[level]
    model = ph.CascadeRegressor(random_state=seed).fit(table[N_TEST:], (truth + errors * truth.std(axis=0))[N_TEST:])
    return max(relative_error(model.predict(table[:N_TEST])[:, 0], truth[:N_TEST, 0]), 1e-5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--noise", type=float, nargs="+", default=[0.0, 0.2], help="as shares of σ(y)")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header("One more than", *(f"Error changes by: noise {noise}" for noise in options.noise))
    for size, count, others in THRESHOLDS:
        changes = []
        for noise in options.noise:
            sides = [USUAL | others | {size: value} for value in (count, count + 1)]
            before, after = (gmean([error_of(seed, noise, **side) for seed in range(options.seeds)]) for side in sides)
            changes.append(f"{after / before:.2f}")
        print_row(f"{count:,} {size}", *changes)


if __name__ == "__main__":
    main()
