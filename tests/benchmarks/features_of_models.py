"""The part of `features` on surrogates, surveys and frames. Each maps (backend, size) to our call and the peer's."""

from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
from scipy.interpolate import RBFInterpolator

import polyharm as ph

from .next_runs import BATCH, qlogei
from .peers import fit_cascade, on
from .simulators import ComponentProcesses, EnhancedKriging, GaussianProcess, Problem
from .tables import Table, fit_lightgbm

CALLS = (1, 70, 7000, 70_000)
TIMES = np.linspace(0, 1, 150)


def resonance(frequency, damping, stiffness, mass, force):
    return force / np.hypot(stiffness - mass * frequency**2, damping * frequency)


SIMULATOR = Problem(resonance, [(0.2, 2), (0.4, 1), (1, 2), (0.5, 1.5), (1, 3)])


def runs(n):
    return SIMULATOR.design(n, seed=5)[:2]


@cache
def surrogates():
    return fit_cascade(*runs(1200), 0), GaussianProcess(*runs(1200))


def fitting_runs(backend, n):
    return partial(fit_cascade, *runs(n), 0, backend=backend), partial(GaussianProcess, *runs(n))


def fitting_gradients(backend, n):
    X, y = runs(n)
    ours, slopes = ph.CascadeRegressor(random_state=0, backend=backend), SIMULATOR.gradients(X)
    return partial(ours.fit, X, y, gradients=slopes), partial(EnhancedKriging, X, y, slopes, SIMULATOR.box)


def fitting_curves(backend, n):
    X, _ = runs(n)
    Y = X[:, 4:] * np.exp(-3 * X[:, 1:2] * TIMES) * np.cos(6 * np.sqrt(X[:, 2:3] / X[:, 3:4]) * TIMES + X[:, :1])
    return partial(fit_cascade, X, Y, 0, backend=backend), partial(ComponentProcesses, X, Y)


def calling_surrogate(method, backend, n):
    """The GP has no derivatives, so it is called as often as the cheapest finite differences would call it."""
    (ours, process), (X, _) = surrogates(), runs(n)
    width = X.shape[1]
    n_calls = {"predict": 1, "jacobian": width + 1, "hessian": (width + 1) * (width + 2) // 2}[method]

    def peer():
        return [process.predict(X) for _ in range(n_calls)]

    return partial(getattr(ours.to(backend), method), *on(backend, X)), peer


def surrogate_quantiles(backend, n):
    (ours, process), (X, _) = surrogates(), runs(n)
    peer = partial(process.model.predict, (X - process.least) / process.span, return_std=True)
    return partial(ours.to(backend).predict_quantiles, *on(backend, X), [0.05, 0.95]), peer


def joint(method, options, backend, n):
    (ours, process), (X, _) = surrogates(), runs(n)
    peer = partial(getattr(process.model, method), (X - process.least) / process.span, **options)
    return partial(getattr(ours.to(backend), method), *on(backend, X), **options), peer


def pure_function(backend, n):
    (ours, process), (X, _) = surrogates(), runs(n)
    return partial(ours.to(backend).as_function(), *on(backend, X)), partial(process.predict, X)


def suggesting(backend, n):
    """Both sides fit their model first."""
    X, y = runs(n)

    def ours():
        return ph.suggest(fit_cascade(X, y, 0, backend=backend), BATCH, SIMULATOR.box, goal="minimize")

    return ours, partial(qlogei, SIMULATOR, X, 0)


def patches(backend, n):
    rng = np.random.default_rng(5)
    X, queries = rng.beta(2, 3, (2, n, 2))
    y, ours = np.sin(11 * X[:, 0] * X[:, 1]), ph.PolyharmonicSpline(backend=backend)
    return lambda: ours.fit(X, y).predict(queries), lambda: RBFInterpolator(X, y, neighbors=50)(queries)


@cache
def frame(n):
    """Numbers with gaps, two columns of text and a date."""
    rng = np.random.default_rng(5)
    numbers, shop, kind = rng.standard_normal((n, 6)), rng.integers(40, size=n), rng.integers(5, size=n)
    days = rng.integers(900, size=n)
    y = np.sin(shop) + numbers[:, 0] * (kind - 2) + np.abs(numbers[:, 1]) + (days % 7 > 4) + rng.normal(0, 0.5, n)
    X = pd.DataFrame(np.where(rng.random(numbers.shape) < 0.05, np.nan, numbers)).add_prefix("x")
    texts = {"shop": np.char.add("s", shop.astype(str)), "kind": np.array(list("abcde"))[kind]}
    return Table(X.assign(**texts, day=pd.Timestamp("2024") + pd.to_timedelta(days, "D")), y)


@cache
def frame_models():
    return fit_cascade(*frame(6000), 0), fit_lightgbm(frame(6000).for_trees())


def fitting_frame(backend, n):
    return partial(fit_cascade, *frame(n), 0, backend=backend), lambda: fit_lightgbm(frame(n).for_trees())


def predicting_frame(backend, n, library=pd.DataFrame):
    (ours, trees), table = frame_models(), frame(n)
    return partial(ours.to(backend).predict, library(table.X)), lambda: trees.predict(table.for_trees().X)


FEATURES = {
    "fit, surrogate": ("Gaussian process", fitting_runs, (12, 120, 1200)),
    "fit, gradients": ("GEKPLS", fitting_gradients, (12, 120)),
    "fit, curves": ("PCA + GP", fitting_curves, (40, 400)),
    "surrogate.predict": ("Gaussian process", partial(calling_surrogate, "predict"), CALLS),
    "surrogate.jacobian": ("GP by differences", partial(calling_surrogate, "jacobian"), CALLS[:3]),
    "surrogate.hessian": ("GP by differences", partial(calling_surrogate, "hessian"), (1, 70, 2000)),
    "surrogate.predict_quantiles": ("Gaussian process", surrogate_quantiles, CALLS[:3]),
    "return_cov": ("Gaussian process", partial(joint, "predict", {"return_cov": True}), (1, 70, 2000)),
    "sample_y": ("Gaussian process", partial(joint, "sample_y", {"n_samples": 100}), (1, 70, 2000)),
    "as_function": ("Gaussian process", pure_function, CALLS[:3]),
    "fit and suggest": ("BoTorch's qLogEI", suggesting, (100,)),
    "patches, by points": ("SciPy, 50 neighbours", patches, (20_000, 60_000)),
    "fit, frame": ("LightGBM", fitting_frame, (70, 2000, 20_000)),
    "frame, predict": ("LightGBM", predicting_frame, CALLS),
    "polars frame, predict": ("LightGBM", partial(predicting_frame, library=pl.from_pandas), CALLS),
}
