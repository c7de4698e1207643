"""PolyharmonicSpline beside its peers: python -m tests.benchmarks.spline [default] [exact] [patches] [million]

The part "default" runs if none is named. With ``--release FOLDER``, it also times the polyharm in that folder.
The part "patches" needs ``pip install ferreus-rbf``.
"""

import argparse
import pickle
import resource
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy.interpolate import RBFInterpolator

import polyharm as ph

from ..splines.cases import clusters, rms
from .timing import duration, print_header, print_row, timed


def franke(X):
    """Franke's function in 3-D, or in 2-D its slice at z = 4/9."""
    x, y = 9 * X.T[:2]
    z = 9 * X[:, 2] if X.shape[1] == 3 else 4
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


#: Reads a problem, and prints the time for it at smoothing 0.
TIMING_SCRIPT = """
import pickle, sys, time, polyharm as ph
X, y, queries = pickle.load(sys.stdin.buffer)
ph.PolyharmonicSpline(0).fit(X[:9], y[:9])
start = time.perf_counter()
ph.PolyharmonicSpline(0).fit(X, y).predict(queries)
print(time.perf_counter() - start)
"""


def ours(X, y, queries, smoothing=0.0):
    return ph.PolyharmonicSpline(smoothing).fit(X, y).predict(queries)


def scipy_neighbours(X, y, queries):
    return RBFInterpolator(X, y, neighbors=50)(queries)


def ferreus(X, y, queries):
    from ferreus_rbf import RBFInterpolator
    from ferreus_rbf.interpolant_config import InterpolantSettings, RBFKernelType

    return RBFInterpolator(X, y, InterpolantSettings(RBFKernelType.ThinPlateSpline)).evaluate(queries).ravel()


def median_timed(function, *args):
    """The result, and the median of three times."""
    results, times = zip(*(timed(function, *args) for _ in range(3)), strict=True)
    return results[0], statistics.median(times)


def exact():
    """5,000 points in 3-D and 50,000 queries."""
    rng = np.random.default_rng(0)
    X, queries = rng.random((5000, 3)), rng.random((50_000, 3))
    print_header("Function", "Fit: polyharm", "SciPy", "Predict: polyharm", "SciPy", "Both", "RMSE / SciPy's")
    for function in (franke, ishigami, runge):
        model, our_fit = median_timed(ph.PolyharmonicSpline(0).fit, X, function(X))
        our_values, our_predict = median_timed(model.predict, queries)
        theirs, their_fit = median_timed(RBFInterpolator, X, function(X))
        their_values, their_predict = median_timed(theirs, queries)
        errors = [rms(values - function(queries)) for values in (our_values, their_values)]
        speed = (their_fit + their_predict) / (our_fit + our_predict)
        times = map(duration, (our_fit, their_fit, our_predict, their_predict))
        print_row(function.__name__.title(), *times, f"{speed:.1f}x", f"{errors[0] / errors[1]:.3f}")


def large_problems():
    """100,000 points and 250,000 queries. Among clusters, half of the queries lie in them and half anywhere."""
    for n_inputs in (2, 3):
        for layout in ("uniform", "clustered"):
            rng = np.random.default_rng(0)
            X, queries = rng.random((100_000, n_inputs)), rng.random((250_000, n_inputs))
            if layout == "clustered":
                X, queries[:125_000] = clusters(rng, 100_000, n_inputs), clusters(rng, 125_000, n_inputs)
            yield f"{n_inputs}-D, {layout}", (X, franke(X), queries)


def seconds_in(folder, problem):
    """The time at smoothing 0, in a fresh process that imports polyharm from the folder."""
    command = [sys.executable, "-c", TIMING_SCRIPT]
    return float(subprocess.check_output(command, cwd=folder, input=pickle.dumps(problem)))


def default(release=None):
    """The default spline on exact and on noisy values. SciPy's time doesn't depend on them, so it runs once."""
    folders = {"Smoothing 0": "."} | ({"The release": release} if release else {})
    speeds = (f"{kind}: {figure}" for kind in ("Exact", "Noisy") for figure in ("speed-up", "RMSE"))
    print_header("Points", "SciPy, 50 neighbours", *speeds, *folders)
    for name, (X, y, queries) in large_problems():
        ours(X[:9], y[:9], X[:9])  # imports scikit-learn
        _, their_time = timed(scipy_neighbours, X, y, queries)
        cells = []
        for noise in (0, 0.02):
            values, seconds = timed(ours, X, np.random.default_rng(1).normal(y, noise), queries, "auto")
            cells += [f"{their_time / seconds:.1f}x", f"{rms(values - franke(queries)):.1e}"]
        cells += [duration(seconds_in(folder, (X, y, queries))) for folder in folders.values()]
        print_row(name, duration(their_time), *cells)


def patches():
    """The same problems at smoothing 0, beside a second peer."""
    peers = "SciPy, 50 neighbours", "ferreus-rbf"
    print_header(
        "Points", "Our time", *(f"Speed-up: {name}" for name in peers), "Our RMSE", *peers, "Ours / the better"
    )
    for name, problem in large_problems():
        runs = median_timed(ours, *problem), timed(scipy_neighbours, *problem), timed(ferreus, *problem)
        errors = [rms(values - franke(problem[2])) for values, _ in runs]
        our_time, *their_times = (seconds for _, seconds in runs)
        print_row(
            name,
            duration(our_time),
            *(f"{seconds / our_time:.1f}x" for seconds in their_times),
            *(f"{error:.1e}" for error in errors),
            f"{errors[0] / min(errors[1:]):.2f}",
        )


def seconds_and_peak(count, n_inputs):
    """The time for a fit and 2.5 queries for each point, and this process's peak memory in GB on Linux."""
    rng = np.random.default_rng(0)
    X, queries = rng.random((count, n_inputs)), rng.random((count * 5 // 2, n_inputs))
    ours(X[:9], X[:9], X[:9])  # imports scikit-learn
    _, seconds = median_timed(ours, X, franke(X), queries)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def million():
    """Uniform points. Each size has a fresh process."""
    print_header("Columns", "100,000 points", "1,000,000 points", "Ratio", "Peak GB")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for n_inputs in (2, 3):
            (small, _), (large, peak) = pool.map(seconds_and_peak, [10**5, 10**6], [n_inputs] * 2)
            print_row(n_inputs, duration(small), duration(large), f"{large / small:.1f}", f"{peak:.2f}")


def main():
    parts = {part.__name__: part for part in (default, million, exact, patches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--release", help="a folder that holds another version of the package")
    options = parser.parse_args()
    parts["default"] = partial(default, options.release)
    chosen = options.parts or ["default"]
    if not set(chosen) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
