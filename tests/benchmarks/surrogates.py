"""The regressor's defaults on simulators, beside their peers: python -m tests.benchmarks.surrogates --help"""

import argparse
from functools import partial

import numpy as np
from scipy.stats import gmean

import polyharm as ph

from .simulators import (
    CURVES,
    FRESH,
    STANDARD,
    ComponentProcesses,
    EnhancedKriging,
    GaussianProcess,
    Network,
    relative_error,
)
from .timing import duration, print_header, print_row, side_by_side, timed

#: Errors count as at least this, so that one easy function can't decide a mean.
FLOOR = 1e-5


def ours(X, y, **keywords):
    return ph.CascadeRegressor(random_state=0).fit(X, y, **keywords)


def floored_error(model, X, y):
    return max(relative_error(model.predict(X), y), FLOOR)


def coverage(model, X, y):
    mean, deviation = model.predict(X, return_std=True)
    return np.mean(np.abs(mean - y) < 1.645 * deviation)


def compare(problem, n_runs, noise, seed):
    """Our error, the peer's, our seconds, the peer's, and our coverage."""
    X, y, X_test, y_test = problem.design(n_runs, seed)
    generator, size = np.random.default_rng([seed, 7]), noise * y.std()
    y, noisy_test = (values + size * generator.standard_normal(len(values)) for values in (y, y_test))
    (model, seconds), (peer, peer_seconds) = (
        timed(ours, X, y),
        timed(GaussianProcess if n_runs <= 5000 else Network, X, y),
    )
    errors = floored_error(model, X_test, y_test), floored_error(peer, X_test, y_test)
    return *errors, seconds, peer_seconds, coverage(model, X_test[:2000], noisy_test[:2000])


def values(problems, seeds, options):
    print_header(
        "Runs", "Noise", "Error", "The peer's", "Ratio", "Worst function", "Fit", "The peer's", "Coverage", "Least"
    )
    for n_runs in options.runs:
        for noise in options.noise:
            scores = np.array(
                [[compare(problem, n_runs, noise, seed) for seed in seeds] for problem in problems.values()]
            )
            means, covered = gmean(scores[..., :4], axis=1), scores[..., 4].mean(axis=1)
            (error, peer, seconds, peer_seconds), ratios = gmean(means), means[:, 0] / means[:, 1]
            worst = f"{ratios.max():.2f}, {list(problems)[ratios.argmax()]}"
            accuracy = f"{error:.2g}", f"{peer:.2g}", f"{error / peer:.2f}", worst
            times = duration(seconds), duration(peer_seconds)
            print_row(f"{n_runs:,}", f"{noise:.0%}", *accuracy, *times, f"{covered.mean():.0%}", f"{covered.min():.0%}")


def gradients(problems, seeds, options):
    scores = []
    for problem in problems.values():
        for seed in seeds:
            X, y, *test = problem.design(100, seed)
            slopes = problem.gradients(X)
            fits = (
                partial(ours, gradients=slopes),
                GaussianProcess,
                partial(EnhancedKriging, gradients=slopes, box=problem.box),
            )
            results = [timed(fit, X, y) for fit in fits]
            scores.append([(floored_error(model, *test), seconds) for model, seconds in results])
    means = gmean(scores)
    print_header("100 runs", "Error", "Over the GP's", "Fit")
    for name, (error, seconds) in zip(["polyharm, with gradients", "GP, on values", "GEKPLS"], means, strict=True):
        print_row(name, f"{error:.2g}", f"{error / means[1, 0]:.3f}", duration(seconds))


def curves(problems, seeds, options):
    print_header("Runs", "Model", "Error", "Of the second difference", "Fit")
    for n_runs in (300, 3000):
        designs = [CURVES.design(n_runs, seed, n_test=1000) for seed in seeds]
        for name, fit in {"polyharm": ours, "PCA + GP": ComponentProcesses}.items():
            scores = []
            for X, Y, X_test, Y_test in designs:
                model, seconds = timed(fit, X, Y)
                predicted = model.predict(X_test)
                bends = relative_error(np.diff(predicted, 2), np.diff(Y_test, 2))
                scores.append((relative_error(predicted, Y_test), bends, seconds))
            error, bends, seconds = gmean(scores)
            print_row(f"{n_runs:,}", name, f"{error:.2g}", f"{bends:.2g}", duration(seconds))


def calls(problems, seeds, options):
    print_header(
        "Function", "One row", "Speed-up", "Jacobian / predict", "100,000 rows", "Speed-up", "Jacobian / predict"
    )
    for name, problem in problems.items():
        X, y, queries, _ = problem.design(2000, seeds[0], n_test=100_000)
        model, peer, cells = ours(X, y), GaussianProcess(X, y), []
        for rows, rounds in [(queries[:1], 3), (queries, 1)]:
            methods = (partial(method, rows) for method in (model.predict, model.jacobian, peer.predict))
            predict, jacobian, theirs = side_by_side(*methods, seconds=0.1, rounds=rounds, warm=rounds > 1)
            cells += [duration(predict), f"{theirs / predict:.1f}x", f"{jacobian / predict:.1f}"]
        print_row(name, *cells)


PARTS = {part.__name__: part for part in (values, gradients, curves, calls)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--runs", type=int, nargs="+", default=[50, 200, 2000], help="for values")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.0], help="for values, as a share of σ(y)")
    parser.add_argument("--designs", type=int, default=3)
    parser.add_argument("--fresh", action="store_true", help="the five functions that no default was tuned on")
    parser.add_argument("--only", nargs="+", help="some of the functions")
    options = parser.parse_args()
    problems = FRESH if options.fresh else STANDARD
    problems = {name: problems[name] for name in options.only or problems}
    for part in options.parts:
        PARTS[part](problems, range(options.designs), options)


if __name__ == "__main__":
    main()
