"""How good the runs from `ph.suggest` are: python -m tests.benchmarks.next_runs explore, or minimize.

Each study starts from 16 Sobol points and adds batches of eight. Exploring is compared with more Sobol points, and
minimising with BoTorch's qLogEI, whose results are kept in the temporary folder because it is slow.
"""

import argparse
import json
import tempfile
import time
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.stats import gmean, qmc

import polyharm as ph

from .simulators import STANDARD, Problem, relative_error

FIRST_RUNS, BATCH, BATCHES = 16, 8, 3
EXPLORED = ("branin", "ishigami", "call", "hartmann", "piston")
KEPT = Path(tempfile.gettempdir()) / "polyharm-qlogei.json"


def rosenbrock(*columns):
    return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in pairwise(columns))


def ackley(*columns):
    radius = np.sqrt(np.mean(np.square(columns), axis=0))
    ripple = np.mean(np.cos(2 * np.pi * np.array(columns)), axis=0)
    return 20 + np.e - 20 * np.exp(-0.2 * radius) - np.exp(ripple)


def camel(u, v):
    return (4 - 2.1 * u**2 + u**4 / 3) * u**2 + u * v + (4 * v**2 - 4) * v**2


#: Each problem, and its least value.
MINIMISED = {
    "branin": (STANDARD["branin"], 0.39788735),
    "camel": (Problem(camel, [(-3, 3), (-2, 2)]), -1.03162846),
    "rosenbrock": (Problem(rosenbrock, [(-2, 2)] * 4), 0.0),
    "ackley": (Problem(ackley, [(-5, 10)] * 4), 0.0),
    "hartmann": (STANDARD["hartmann"], -3.32236802),
}


def sobol(problem, count, seed):
    with warnings.catch_warnings(action="ignore"):  # about counts that are not powers of 2
        return qmc.scale(qmc.Sobol(len(problem.box), seed=seed).random(count), *np.transpose(problem.box))


def fitted(problem, X):
    return ph.CascadeRegressor(random_state=0).fit(X, problem(X))


def suggested(goal):
    return lambda problem, X, seed: ph.suggest(fitted(problem, X), BATCH, problem.box, goal=goal, random_state=seed)


def qlogei(problem, X, seed):
    """A batch as in BoTorch's tutorials."""
    import torch
    from botorch.acquisition import qLogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    bounds, gains = torch.tensor(problem.box, dtype=torch.float64).T, -torch.tensor(problem(X))[:, None]
    with warnings.catch_warnings(action="ignore"):
        model = SingleTaskGP(torch.tensor(X), gains, input_transform=Normalize(X.shape[1], bounds=bounds))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        acquisition = qLogExpectedImprovement(model, gains.max())
        options = {"num_restarts": 10, "raw_samples": 512, "options": {"maxiter": 200}}
        return optimize_acqf(acquisition, bounds, BATCH, **options)[0].numpy()


def study(problem, next_batch, seed):
    """All of a study's runs, and the CPU seconds that choosing them took."""
    X, start = sobol(problem, FIRST_RUNS, seed), time.process_time()
    for batch in range(BATCHES):
        X = np.concat([X, next_batch(problem, X, 100 * seed + batch)])
    return X, time.process_time() - start


def error_ratio(problem, seed):
    """The error after suggested runs, over that after as many Sobol points."""
    *_, X_test, y_test = problem.design(2, seed, n_test=2000)
    X, _ = study(problem, suggested("explore"), seed)
    ours, even = (fitted(problem, runs).predict(X_test) for runs in (X, sobol(problem, len(X), seed)))
    return relative_error(ours, y_test) / relative_error(even, y_test)


def regret(name, next_batch, seed):
    """How far the best run is above the least value, and the CPU seconds."""
    problem, least = MINIMISED[name]
    X, seconds = study(problem, next_batch, seed)
    return float(problem(X).min() - least), seconds


def regret_of_qlogei(name, seed):
    kept, key = json.loads(KEPT.read_text()) if KEPT.exists() else {}, f"{name} {seed}"
    if key not in kept:
        kept[key] = regret(name, qlogei, seed)
        KEPT.write_text(json.dumps(kept))
    return kept[key]


def explore(seeds):
    ratios = []
    for name in EXPLORED:
        ratios.append(gmean([error_ratio(STANDARD[name], seed) for seed in seeds]))
        print(f"{name:11} {ratios[-1]:.2f} of the error after Sobol points", flush=True)
    print(f"geometric mean {gmean(ratios):.2f}")


def minimize(seeds):
    ratios = []
    for name in MINIMISED:
        ours = np.mean([regret(name, suggested("minimize"), seed) for seed in seeds], axis=0)
        theirs = np.mean([regret_of_qlogei(name, seed) for seed in seeds], axis=0)
        ratios.append(ours / theirs)
        print(f"{name:11} mean regret {ours[0]:.2g} in {ours[1]:.1f} s; qLogEI {theirs[0]:.2g} in {theirs[1]:.1f} s")
    print("geometric means of the ratios: regret {:.2f}, time {:.2f}".format(*gmean(ratios)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("goal", choices=["explore", "minimize"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    arguments = parser.parse_args()
    {"explore": explore, "minimize": minimize}[arguments.goal](arguments.seeds)
