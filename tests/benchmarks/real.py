"""The regressor on real simulators, beside SMT and BoTorch: python -m tests.benchmarks.real --help

The peers get an expert's help: failed runs are dropped, and logarithms are taken where they suit. We get raw runs.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

import polyharm as ph

from . import recorded, unseen
from .simulators import relative_error
from .timing import duration, print_header, print_row, timed

FLOOR = 1e-5
COMPONENTS = 6


def fit_botorch(X, y):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(torch.tensor(X), torch.tensor(y[:, None]), input_transform=Normalize(X.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return lambda rows: model.posterior(torch.tensor(rows)).mean.numpy(force=True)


def fit_smt(X, y, kernel):
    from smt.surrogate_models import KRG

    model = KRG(corr=kernel, n_start=3 if len(X) < 100 else 1, print_global=False)
    model.set_training_values(X, y)
    model.train()
    return model.predict_values


PEERS = {
    "BoTorch": fit_botorch,
    "SMT, Gaussian": partial(fit_smt, kernel="squar_exp"),
    "SMT, Matérn": partial(fit_smt, kernel="matern52"),
}


def peer_score(fit, simulator, n_runs, number):
    """The error and the seconds. Categories become indicators, and a curve has a model for each leading component."""
    X, y, X_test, y_test = simulator.design(n_runs, number, by_hand=True)
    X, X_test = (pd.get_dummies(rows, dtype=float).to_numpy() for rows in (X, X_test))
    y = y.reshape(len(y), -1)
    mean = y.mean(axis=0)
    axes = np.linalg.svd(y - mean, full_matrices=False)[2][:COMPONENTS]
    models, seconds = timed(lambda: [fit(X, scores) for scores in axes @ (y - mean).T])
    predicted = mean + np.hstack([model(X_test) for model in models]) @ axes
    return max(relative_error(predicted.reshape(y_test.shape), y_test), FLOOR), seconds


def our_score(simulator, n_runs, number):
    """The error, the seconds, and the share of test runs within the 90% intervals."""
    X, y, X_test, y_test = simulator.design(n_runs, number)
    model, seconds = timed(ph.CascadeRegressor(random_state=0).fit, X, y)
    predicted, (low, high) = model.predict(X_test), np.moveaxis(model.predict_quantiles(X_test, [0.05, 0.95]), -1, 0)
    covered = np.mean((low <= y_test) & (y_test <= high))
    if simulator.is_logarithmic:
        predicted, y_test = np.log(np.maximum(predicted, 1e-30)), np.log(y_test)
    return max(relative_error(predicted, y_test), FLOOR), seconds, covered


def compare(simulators, n_runs, peers, n_designs):
    columns = "Error", "Over the best peer's", "Coverage", "Fit", *(f"{peer}: error, fit" for peer in peers)
    print_header(f"{n_runs:,} runs", *columns)
    ratios, numbers = [], range(n_designs if n_runs <= 256 else 1)
    for name, simulator in simulators.items():
        ours = np.array([our_score(simulator, n_runs, number) for number in numbers])
        theirs = gmean([[peer_score(PEERS[peer], simulator, n_runs, number) for peer in peers] for number in numbers])
        error, seconds = gmean(ours[:, :2])
        ratios.append([error / theirs[:, 0].min(), *(seconds / theirs[:, 1])])
        cells = (f"{peer_error:.2g}, {duration(peer_seconds)}" for peer_error, peer_seconds in theirs)
        print_row(name, f"{error:.3g}", f"{ratios[-1][0]:.2f}", f"{ours[:, 2].mean():.0%}", duration(seconds), *cells)
    error_ratio, *time_ratios = gmean(ratios)
    print_row("Mean", "", f"{error_ratio:.3f}", "", "", *(f"our time is {ratio:.2f} of it" for ratio in time_ratios))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds simulators/NAME.npz; without it, three unseen simulators")
    parser.add_argument("--runs", type=int, nargs="+", default=[50, 200, 1000])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="SMT takes hours on 1,000 runs")
    parser.add_argument("--designs", type=int, choices=(1, 2, 3), default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    simulators = recorded.simulators(options.data) if options.data else unseen.simulators()
    first = next(iter(simulators.values()))
    for peer in options.peers:  # imports and first calls are not timed
        peer_score(PEERS[peer], first, 16, 0)
    our_score(first, 16, 0)
    for n_runs in options.runs:
        compare(simulators, n_runs, options.peers, options.designs)


if __name__ == "__main__":
    main()
