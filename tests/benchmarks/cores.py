"""A default fit on one core and on two: python -m tests.benchmarks.cores --data FOLDER"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import polyharm as ph
from polyharm.learners import jobs

from .simulators import STANDARD
from .tables import read
from .timing import duration, print_header, print_row, timed


def fit(X, y, n_jobs):
    return timed(ph.CascadeRegressor(random_state=0, n_jobs=n_jobs).fit, X, y)


def fit_on_one_core(X, y):
    """The model, its seconds, and those that it would take if each batch of jobs took only as long as its longest."""
    saved = []

    def one_by_one(_, batch):
        results, seconds = zip(*map(timed, batch), strict=True)
        saved.append(sum(seconds) - max(*seconds, sum(seconds) / 16))
        return results

    with threadpool_limits(1), patch.object(jobs, "_side_by_side", one_by_one):
        model, seconds = fit(X, y, 1)
    return model, seconds, seconds - sum(saved)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="as for the tables")
    tasks = {"protein": read(parser.parse_args().data, "protein").split(0)[0]}
    tasks["hartmann, 2,000 runs"] = STANDARD["hartmann"].design(2000, 0)[:2]
    fit(*STANDARD["hartmann"].design(200, 0)[:2], n_jobs=2)  # joblib starts its workers once
    print_header("Data", "One core", "Speed-up: threads", "`n_jobs=2`", "Bound on 16 cores", "Same predictions")
    for name, (X, y) in tasks.items():
        alone, seconds, bound = fit_on_one_core(X, y)
        models, times = zip(*(fit(X, y, n_jobs) for n_jobs in (None, 2)), strict=True)
        is_same = all(np.array_equal(model.predict(X[:1000]), alone.predict(X[:1000])) for model in models)
        print_row(name, duration(seconds), *(f"{seconds / other:.2f}x" for other in (*times, bound)), is_same)


if __name__ == "__main__":
    main()
