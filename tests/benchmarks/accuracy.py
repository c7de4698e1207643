"""The estimators on images and on many outputs, beside their peers: python -m tests.benchmarks.accuracy --help"""

import warnings
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification

from examples.image_data import load_images

from .folders import parser_for
from .peers import TunedMLP, error, fit_cascade, fit_mlp
from .timing import print_header, print_row, timed


def compare(fits, data_for_seed, seeds):
    """For each fit, its (error, seconds) for each seed. The fits take turns."""
    results = {name: [] for name in fits}
    for seed in seeds:
        X, y, X_test, y_test = data_for_seed(seed)
        for name, fit in fits.items():
            model, seconds = timed(fit, X, y, seed)
            results[name].append((error(model, X_test, y_test), seconds))
    return {name: np.array(pairs) for name, pairs in results.items()}


def images(folders, plot, seeds):
    fits = {
        "polyharm, max_epochs=2": partial(fit_cascade, max_epochs=2),
        "polyharm, defaults": fit_cascade,
        "MLP, 3 epochs": partial(TunedMLP, epochs=3),
        "MLP, 8 epochs": partial(TunedMLP, epochs=8),
    }
    figure, axes = plt.subplots(1, len(folders), figsize=(4.5 * len(folders), 3.4), squeeze=False, layout="constrained")
    print_header("Data", "Model", "Test accuracy", "Each seed", "Fit")
    for ax, (title, folder) in zip(axes[0], folders.items(), strict=True):
        data = load_images(folder)
        results = compare(fits, lambda _, data=data: data, seeds)
        for name, pairs in results.items():
            each = ", ".join(f"{100 - 100 * value:.2f}" for value in pairs[:, 0])
            print_row(title, name, f"{1 - pairs[:, 0].mean():.2%}", each, f"{pairs[:, 1].mean():.1f} s")
        for family in ("polyharm", "MLP"):
            errors, seconds = np.array([pairs.mean(axis=0) for name, pairs in results.items() if family in name]).T
            ax.plot(seconds, 100 - 100 * errors, marker="o", label=family)
        ax.set(title=title, xlabel="seconds to fit", ylabel="test accuracy, %", xlim=0)
        ax.legend()
    if plot:
        figure.savefig(plot, dpi=90)


def many_outputs(pixels, seeds):
    """10 and 100 outputs of four kinds, on 10,000 training rows."""

    def network(s, rng):
        X = rng.standard_normal((12_000, 20))
        scores = np.tanh(X @ rng.standard_normal((20, 24)) / 4) @ rng.standard_normal((24, s))
        return X, (scores - scores.mean(axis=0)) / scores.std(axis=0)

    def clusters(s, rng):
        return make_classification(
            12_000, 30, n_informative=15, n_classes=s, class_sep=1.5, random_state=rng.integers(99)
        )

    def network_classes(s, rng):
        X, scores = network(s, rng)
        return X, scores.argmax(axis=1)

    def network_targets(s, rng):
        X, scores = network(s, rng)
        return X, scores + 0.1 * rng.standard_normal(scores.shape)

    def other_pixels(s, rng):
        columns = rng.permutation(np.flatnonzero(pixels[:12_000].std(axis=0) > 20))
        return pixels[:12_000, columns[:100]], pixels[:12_000, columns[100 : 100 + s]] / 255

    tasks = {
        "classes: clusters": clusters,
        "classes: a tanh network": network_classes,
        "targets: a tanh network": network_targets,
    }
    if pixels is not None:
        tasks["targets: Fashion pixels from 100 others"] = other_pixels
    print_header("Task", "Fit: 10 outputs", "100 outputs", "Error with 100", "The MLP's")
    for title, task in tasks.items():

        def data(seed, s, task=task):
            X, y = task(s, np.random.default_rng(seed))
            return X[:10_000].astype(np.float32), y[:10_000], X[10_000:].astype(np.float32), y[10_000:]

        ten = compare({"ours": fit_cascade}, partial(data, s=10), seeds)["ours"].mean(axis=0)
        ours, mlp = (
            pairs.mean(axis=0)
            for pairs in compare({"ours": fit_cascade, "MLP": fit_mlp}, partial(data, s=100), seeds).values()
        )
        print_row(title, f"{ten[1]:.1f} s", f"{ours[1]:.1f} s", f"{ours[0]:.3f}", f"{mlp[0]:.3f}")


def main():
    parser = parser_for(__doc__, ["images", "outputs"])
    parser.add_argument("--plot", help="where to draw the images' accuracy against time")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if "images" in options.parts:
        folders = {"MNIST": options.mnist} | ({"Fashion-MNIST": options.fashion} if options.fashion else {})
        images(folders, options.plot, options.seeds)
    if "outputs" in options.parts:
        many_outputs(load_images(options.fashion)[0] if options.fashion else None, options.seeds)


if __name__ == "__main__":
    main()
