"""Every public feature beside its nearest peer, from one row to many: python -m tests.benchmarks.features [NAME...]"""

import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import joblib
import numpy as np
import torch
from scipy.interpolate import RBFInterpolator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.neural_network import MLPClassifier

import polyharm as ph
from polyharm.training.losses import LOSSES
from tests.oracle import Oracle

from ..memory import peak_bytes
from . import features_of_models
from .peers import error, fit_cascade, fit_mlp, on
from .timing import duration, print_header, print_row, side_by_side

WIDTHS, ALPHA = [37, 45, 27, 4], 50.0
STEP_ROWS, FIT_ROWS, ROWS = (1, 70, 350, 3500), (70, 2000, 20_000), (1, 70, 7000, 70_000)
FOLDER = tempfile.TemporaryDirectory()


@cache
def data():
    """Features, real targets and classes."""
    rng = np.random.default_rng(5)
    X = (rng.standard_normal((70_000, WIDTHS[0])) / 6).astype(np.float32)
    scores = np.sin(5 * X[:, :8] @ rng.standard_normal((8, 4)) / 3) + 9 * X[:, 8:12] * X[:, 12:16]
    return X, (scores[:, 0] + 0.1 * rng.standard_normal(len(X))).astype(np.float32), scores.argmax(axis=1)


@cache
def cascade():
    X, _, labels = data()
    return ph.train(ph.Cascade.from_widths(WIDTHS), X[:5000], 2 * np.eye(4)[labels[:5000]] - 1, epochs=1).cascade


@cache
def fitted(fit, target, dtype="float32"):
    return fit(data()[0][:5000].astype(dtype), data()[target][:5000], 0)


def differentiated(oracle, X, by_values=True):
    """The plain equations' outputs, recorded by autograd."""
    for layer in oracle.layers if by_values else ():
        layer.Lambda = layer.U @ layer.Y.requires_grad_()
    for layer in oracle.layers:
        M = (X.square().sum(-1, keepdim=True) + layer.C_norms - 2 * X @ layer.C.T).clamp(min=1e-30)
        X = (M * (M.log() - layer.b) + layer.c) @ layer.Lambda
    return X[..., 0].T


# Each feature maps (backend, size) to our call and the peer's.


def importing(backend, _):
    def python(code):
        return partial(subprocess.run, [sys.executable, "-c", code], check=True)

    return python(f"import polyharm; polyharm.set_backend({backend!r})"), python("import torch")


def building(backend, n):
    build = partial(ph.Cascade.from_widths, [n, *WIDTHS[1:]], backend=backend)
    return build, partial(Oracle, build(), torch.float32)


def stepping(optimizer, backend, n):
    X, T = data()[0][:n], np.eye(4, dtype=np.float32)[data()[2][:n]]
    oracle, tensors = Oracle(cascade(), torch.float32), on("torch", X, 2 * T - 1)
    T = T if isinstance(optimizer.loss, LOSSES["kl"] | LOSSES["cross_entropy"] | LOSSES["poisson"]) else 2 * T - 1
    ours = partial(optimizer.step, cascade().to(backend), *on(backend, X, T))
    if isinstance(optimizer, ph.GaussNewton):
        return ours, partial(oracle.step, oracle.first_basis(tensors[0]), tensors[1], ALPHA)
    adam = torch.optim.Adam([layer.Y.requires_grad_() for layer in oracle.layers], 1e-4)

    def peer():
        adam.zero_grad()
        (differentiated(oracle, tensors[0]) - tensors[1]).square().mean().backward()
        adam.step()

    return ours, peer


def calling(backend, n):
    X = data()[0][:n]
    return partial(cascade().to(backend), *on(backend, X)), partial(Oracle(cascade(), torch.float32), torch.tensor(X))


def jacobian(backend, n):
    X, oracle = data()[0][:n], Oracle(cascade(), torch.float32)
    copies = torch.tensor(X).repeat(4, 1, 1).requires_grad_()  # one pass back then serves all four outputs

    def peer():
        return torch.autograd.grad(differentiated(oracle, copies, False).sum(), copies)

    return partial(cascade().to(backend).jacobian, *on(backend, X)), peer


def hessian(backend, n):
    X, oracle = data()[0][:n], Oracle(cascade(), torch.float32)
    copies = torch.tensor(X).repeat(4, 1, 1).requires_grad_()

    def peer():
        (first,) = torch.autograd.grad(differentiated(oracle, copies, False).sum(), copies, create_graph=True)
        return [torch.autograd.grad(first[..., j].sum(), copies, retain_graph=True) for j in range(WIDTHS[0])]

    return partial(cascade().to(backend).hessian, *on(backend, X)), peer


def module_twice(backend, n):
    """A physics loss: the gradient, by the values, of the squared slopes."""
    X, oracle = torch.tensor(data()[0][:n], requires_grad=True), Oracle(cascade(), torch.float32)

    def twice(model):
        return lambda: torch.autograd.grad(model(X).sum(), X, create_graph=True)[0].square().sum().backward()

    ours = twice(ph.nn.CascadeModule(cascade())) if backend == "torch" else None
    return ours, twice(partial(differentiated, oracle))


def module(backend, n):
    X, oracle = torch.tensor(data()[0][:n], requires_grad=True), Oracle(cascade(), torch.float32)

    def both_ways(model):
        return lambda: model(X).sum().backward()

    ours = both_ways(ph.nn.CascadeModule(cascade())) if backend == "torch" else None
    return ours, both_ways(partial(differentiated, oracle))


def fitting(target, backend, n):
    X, y = data()[0][:n], data()[target][:n]
    return partial(fit_cascade, X, y, 0, backend=backend), partial(fit_mlp, X, y, 0)


def partial_fitting(backend, n):
    X, _, y = data()
    models = ph.CascadeClassifier(backend=backend), MLPClassifier((256, 256))
    return [
        partial(model.partial_fit(X[:999], y[:999], classes=range(4)).partial_fit, X[:n], y[:n]) for model in models
    ]


def predicting(method, target, dtype, backend, n):
    X, ours = data()[0][:n].astype(dtype), fitted(fit_cascade, target, dtype).to(backend)
    return partial(getattr(ours, method), *on(backend, X)), partial(getattr(fitted(fit_mlp, target, dtype), method), X)


def estimator_jacobian(backend, n):
    X, mlp = data()[0][:n], fitted(fit_mlp, 1)

    def differences():
        return [mlp.predict(X + step) for step in 1e-2 * np.eye(WIDTHS[0] + 1, WIDTHS[0], dtype=np.float32)]

    return partial(fitted(fit_cascade, 1).to(backend).jacobian, *on(backend, X)), differences


def fit_process(X, y, seed):
    return GaussianProcessRegressor(alpha=0.01, optimizer=None).fit(X[:2000], y[:2000])


def deviations(backend, n):
    X, ours, process = data()[0][:n], fitted(fit_cascade, 1).to(backend), fitted(fit_process, 1)
    return partial(ours.predict, *on(backend, X), return_std=True), partial(process.predict, X, return_std=True)


def spline(backend, n):
    X, y, queries = data()[0][:n, :5].astype(float), data()[1][:n], data()[0][-10 * n :, :5].astype(float)
    ours = ph.PolyharmonicSpline(backend=backend)
    return lambda: ours.fit(X, y).predict(queries), lambda: RBFInterpolator(X, y)(queries)


def storing(backend, _):
    ours, theirs, path = fitted(fit_cascade, 1).to(backend), fitted(fit_mlp, 1), Path(FOLDER.name) / "model"
    return lambda: (ph.save(ours, path), ph.load(path, backend)), lambda: (joblib.dump(theirs, path), joblib.load(path))


FEATURES = {
    "import": ("import torch", importing, [0]),
    "from_widths, by inputs": ("plain torch", building, (1, 30, 150, 1500)),
    **{
        f"GaussNewton, {loss}": ("plain torch", partial(stepping, ph.GaussNewton(ALPHA, loss=loss)), STEP_ROWS)
        for loss in LOSSES
    },
    "GaussNewton, AdaptiveAlpha": ("plain torch", partial(stepping, ph.GaussNewton(ph.AdaptiveAlpha())), STEP_ROWS),
    "SGD": ("autograd and Adam", partial(stepping, ph.SGD()), STEP_ROWS),
    "cascade(X)": ("plain torch", calling, ROWS),
    "cascade.jacobian": ("autograd", jacobian, ROWS),
    "cascade.hessian": ("autograd", hessian, (1, 70, 700)),
    "CascadeModule, both ways": ("autograd", module, ROWS),
    "CascadeModule, twice": ("autograd", module_twice, ROWS[:3]),
    "fit, classes": ("MLP", partial(fitting, 2), FIT_ROWS),
    "fit, targets": ("MLP", partial(fitting, 1), FIT_ROWS),
    "partial_fit": ("MLP", partial_fitting, (1, *FIT_ROWS)),
    **{
        f"{method}, {dtype}": ("MLP", partial(predicting, method, target, dtype), ROWS)
        for method, target in [("predict", 1), ("predict_proba", 2)]
        for dtype in ("float32", "float64")
    },
    "jacobian": ("MLP by differences", estimator_jacobian, (1, *FIT_ROWS)),
    "return_std": ("Gaussian process", deviations, (1, *FIT_ROWS)),
    "spline, by points": ("SciPy", spline, (7, 70, 400, 4000)),
    **features_of_models.FEATURES,
    "save and load": ("MLP in joblib", storing, [0]),
}


def measure(name, feature, size):
    """Our time, our speed-up on each backend, and our peak memory; None where there is nothing to measure."""
    (on_numpy, peer), (on_torch, _) = feature("numpy", size), feature("torch", size)
    calls = [call for call in (peer, on_numpy, on_torch) if call]
    is_slow = name.startswith("fit") and size > 99
    theirs, *ours = side_by_side(*calls, seconds=0.3, rounds=1 if is_slow else 3, warm=not is_slow)
    ratios = [f"{ratio:.{1 if ratio > 0.095 else 2}f}" for ratio in theirs / np.array(ours)]
    ratios = [None] * (not on_numpy) + [f"**{ratio}**" if float(ratio) < 1 else ratio for ratio in ratios]
    memory = f"{peak_bytes(on_numpy) / 1e6:.0f}" if on_numpy and name != "import" else None
    return f"{size:,}" if size else None, duration(ours[0]), *ratios, memory


def print_errors():
    """What the timed fits bought, on rows that they never saw."""
    print_header("Error on other rows", *(f"{n:,} rows: ours / the MLP's" for n in FIT_ROWS))
    for name, target in [("fit, classes", 2), ("fit, targets", 1)]:
        held_out = data()[0][-10_000:], data()[target][-10_000:]
        pairs = ([error(fit(), *held_out) for fit in fitting(target, "numpy", n)] for n in FIT_ROWS)
        print_row(name, *(f"{ours:.3f} / {theirs:.3f}" for ours, theirs in pairs))


def main():
    warnings.simplefilter("ignore")
    chosen = [name for name in FEATURES if name.startswith(tuple(sys.argv[1:]) or "")]
    print_header("Feature", "Peer", "Sizes", "Our time", "Speed-up: NumPy", "torch", "Peak MB")
    for name in chosen:
        peer, feature, sizes = FEATURES[name]
        columns = zip(*(measure(name, feature, size) for size in sizes), strict=True)
        print_row(name, peer, *(" / ".join(filter(None, column)) for column in columns))
    if "fit, targets" in chosen:
        print_errors()


if __name__ == "__main__":
    main()
