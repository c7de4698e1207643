"""The estimators on a GPU against NumPy: python -m tests.benchmarks.devices [TASK ...]"""

import argparse

import numpy as np

import polyharm as ph

from .simulators import hartmann
from .timing import duration, print_header, print_row, side_by_side, timed

MANY_ROWS = 100_000


def simulator(rng, n_rows):
    X = rng.random((n_rows, 6))
    return X, hartmann(*X.T)


def table(rng, n_rows):
    """Smooth effects, rules, noise and gaps, so that a model needs cascades and trees."""
    X = rng.standard_normal((n_rows, 10)).astype(np.float32)
    rules = 3 * ((X[:, 3] > 0.3) & (X[:, 4] < 0)) + 2 * (np.floor(2 * X[:, 6]) % 2)
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + rules + 0.3 * rng.standard_normal(n_rows)
    X[rng.random(n_rows) < 0.05, 5] = np.nan
    return X, y.astype(np.float32)


def survey(rng, n_rows):
    X = rng.random((n_rows, 2))
    return X, np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1] ** 2) + 0.01 * rng.standard_normal(n_rows)


def regressor():
    return ph.CascadeRegressor(random_state=0)


TASKS = {
    "runs": ("Simulator, 200 runs", regressor, simulator, 200),
    "many-runs": ("Simulator, 2,000 runs", regressor, simulator, 2000),
    "table": ("Table, 20,000 rows", regressor, table, 20_000),
    "large-table": ("Table, 200,000 rows", regressor, table, 200_000),
    "survey": ("Survey, 200,000 points", ph.PolyharmonicSpline, survey, 200_000),
}


def measure(label, estimator, draw, n_rows, gpu, wait):
    """Print the fits' row, and give that of the calls. The GPU's first fit compiles its kernels."""
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = draw(rng, n_rows), draw(rng, MANY_ROWS)
    on_gpu = [gpu.asarray(array, array.dtype.name) for array in (X, y, X_new)]
    host_model, host_time = timed(estimator().fit, X, y)
    (_, first_time), (model, gpu_time) = (timed(estimator().fit, *on_gpu[:2]) for _ in range(2))
    errors = (f"{np.std(each.predict(X_new) - y_new):.3g}" for each in (host_model, model))
    print_row(label, *map(duration, (host_time, gpu_time, first_time)), *errors)

    host_model, function, times = model.to("numpy"), model.as_function(), []
    for count in 1, MANY_ROWS:
        calls = [(host_model.predict, X_new), (model.predict, on_gpu[2]), (function, on_gpu[2])]
        calls = [lambda call=call, rows=rows[:count]: call(rows) for call, rows in calls]
        times += side_by_side(*calls, seconds=0.1, rounds=1, wait=wait)
    return [label, *map(duration, times)]


def compare(tasks, backend):
    gpu = ph.get_backend(backend)
    print_header("Task", "Fit: NumPy", backend, "Its first fit", "Error: NumPy", backend)
    # Reading one number waits for all the work before it.
    zero = gpu.asarray([0.0], "float32")
    rows = [measure(*TASKS[task], gpu, lambda: gpu.to_host(zero)) for task in tasks]
    print_header("Task", "One row: NumPy", "predict", "as_function", "100,000 rows: NumPy", "predict", "as_function")
    for row in rows:
        print_row(*row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--backend", default="cupy")
    options = parser.parse_args()
    compare(options.tasks, options.backend)


if __name__ == "__main__":
    main()
