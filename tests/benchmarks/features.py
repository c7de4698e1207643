"""Every public feature beside its nearest peer, at four sizes: python -m tests.benchmarks.features [NAME...]"""

import subprocess
import sys
import tempfile
import tracemalloc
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

from .peers import fit_cascade, fit_mlp
from .timing import duration, print_header, print_row, side_by_side

WIDTHS = [37, 45, 27, 4]
STEP_ROWS, ROWS = (1, 70, 350, 3500), (1, 70, 7000, 70_000)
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
def fitted(fit, target):
    return fit(data()[0][:5000], data()[target][:5000], 0)


def on(backend, *arrays):
    return [ph.get_backend(backend).asarray(array, str(array.dtype)) for array in arrays]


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
    T = T if isinstance(optimizer.loss, LOSSES["kl"] | LOSSES["cross_entropy"]) else 2 * T - 1
    ours = partial(optimizer.step, cascade().to(backend), *on(backend, X, T))
    if isinstance(optimizer, ph.GaussNewton):
        return ours, partial(oracle.step, oracle.first_basis(tensors[0]), tensors[1], optimizer.alpha)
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
    return partial(cascade().to(backend).jacobian, *on(backend, X)), lambda: torch.autograd.grad(
        differentiated(oracle, copies, False).sum(), copies
    )


def module(backend, n):
    X, ours, oracle = (
        torch.tensor(data()[0][:n], requires_grad=True),
        ph.nn.CascadeModule(cascade()),
        Oracle(cascade(), torch.float32),
    )
    return (
        lambda: ours(X).sum().backward()
    ) if backend == "torch" else None, lambda: differentiated(oracle, X).sum().backward()


def fitting(target, backend, n):
    X, y = data()[0][:n], data()[target][:n]
    return partial(fit_cascade, X, y, 0, backend=backend), partial(fit_mlp, X, y, 0)


def partial_fitting(backend, n):
    X, _, y = data()
    models = ph.CascadeClassifier(backend=backend), MLPClassifier((256, 256))
    return [
        partial(model.partial_fit(X[:999], y[:999], classes=range(4)).partial_fit, X[:n], y[:n]) for model in models
    ]


def predicting(method, target, backend, n):
    X, ours = data()[0][:n], fitted(fit_cascade, target).to(backend)
    return partial(getattr(ours, method), *on(backend, X)), partial(getattr(fitted(fit_mlp, target), method), X)


def estimator_jacobian(backend, n):
    X, mlp = data()[0][:n], fitted(fit_mlp, 1)

    def differences():
        return [mlp.predict(X + step) for step in 1e-2 * np.eye(WIDTHS[0] + 1, WIDTHS[0], dtype=np.float32)]

    return partial(fitted(fit_cascade, 1).to(backend).jacobian, *on(backend, X)), differences


def fit_process(X, y, seed):
    return GaussianProcessRegressor(alpha=0.01, optimizer=None).fit(X[:2000], y[:2000])


def deviations(backend, n):
    X, ours = data()[0][:n], fitted(fit_cascade, 1).to(backend)
    return partial(ours.predict, *on(backend, X), return_std=True), partial(
        fitted(fit_process, 1).predict, X, return_std=True
    )


def spline(backend, n):
    X, y, queries = data()[0][:n, :5].astype(float), data()[1][:n], data()[0][-10 * n :, :5].astype(float)
    return lambda: ph.PolyharmonicSpline(backend=backend).fit(X, y).predict(queries), lambda: RBFInterpolator(X, y)(
        queries
    )


def storing(backend, _):
    ours, theirs, path = fitted(fit_cascade, 1).to(backend), fitted(fit_mlp, 1), Path(FOLDER.name) / "model"
    return lambda: (ph.save(ours, path), ph.load(path, backend)), lambda: (joblib.dump(theirs, path), joblib.load(path))


FEATURES = {
    "import": ("import torch", importing, [0]),
    "from_widths, by inputs": ("plain torch", building, (1, 30, 150, 1500)),
    **{
        f"GaussNewton, {loss}": ("plain torch", partial(stepping, ph.GaussNewton(50.0, loss=loss)), STEP_ROWS)
        for loss in LOSSES
    },
    "SGD": ("autograd and Adam", partial(stepping, ph.SGD()), STEP_ROWS),
    "cascade(X)": ("plain torch", calling, ROWS),
    "cascade.jacobian": ("autograd", jacobian, ROWS),
    "CascadeModule, both ways": ("autograd", module, ROWS),
    "fit, classes": ("MLP", partial(fitting, 2), (70, 2000, 20_000)),
    "fit, targets": ("MLP", partial(fitting, 1), (70, 2000, 20_000)),
    "partial_fit": ("MLP", partial_fitting, (1, 70, 2000, 20_000)),
    "predict": ("MLP", partial(predicting, "predict", 1), ROWS),
    "predict_proba": ("MLP", partial(predicting, "predict_proba", 2), ROWS),
    "jacobian": ("MLP by differences", estimator_jacobian, (1, 70, 2000, 20_000)),
    "return_std": ("Gaussian process", deviations, (1, 70, 2000, 20_000)),
    "spline, by points": ("SciPy", spline, (7, 70, 400, 4000)),
    "save and load": ("MLP in joblib", storing, [0]),
}


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    warnings.simplefilter("ignore")
    print_header("Feature", "Peer", "Size", "Peer's time", "NumPy", "torch", "Peak MB, NumPy")
    for name, (peer_name, feature, sizes) in FEATURES.items():
        if sys.argv[1:] and not name.startswith(tuple(sys.argv[1:])):
            continue
        for size in sizes:
            (on_numpy, peer), (on_torch, _) = feature("numpy", size), feature("torch", size)
            calls = [call for call in (peer, on_numpy, on_torch) if call]
            slow = name.startswith("fit")
            theirs, *ours = side_by_side(*calls, seconds=0.1, rounds=1 if slow else 2, warm=not slow or size < 99)
            cells = [""] * (not on_numpy) + [f"{duration(time)}, {theirs / time:.1f}x" for time in ours]
            memory = f"{peak_megabytes(on_numpy):.1f}" if on_numpy and name != "import" else ""
            titles = (name, peer_name) if size == sizes[0] else ("", "")
            print_row(*titles, f"{size:,}" if size else "", duration(theirs), *cells, memory)


if __name__ == "__main__":
    main()
