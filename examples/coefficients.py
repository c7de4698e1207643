"""Tests the paper's claim that descent on the coefficients Λ gets nowhere: python examples/coefficients.py"""

import argparse
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
from image_data import paper_inputs, signs
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import polyharm as ph
from polyharm.training.callbacks import accuracy

Step = Callable[[ph.Cascade, np.ndarray, np.ndarray], ph.Cascade]
START = ph.Cascade.from_widths([64, 16, 16, 10], dtype="float64")


def kernel_matrix(package: ph.Package) -> np.ndarray:
    points = package.constellation.points
    return package.constellation.kernel(((points[:, None] - points) ** 2).sum(axis=-1))


def on_coefficients(rate: float) -> Step:
    """Y = K Λ, so the gradient by Λ is K times that by Y, and a step on Λ moves Y by K² times it."""
    squares = [np.linalg.matrix_power(kernel_matrix(package), 2) for package in START.packages]

    def step(cascade: ph.Cascade, X: np.ndarray, T: np.ndarray) -> ph.Cascade:
        triples = zip(cascade.values, ph.SGD(1.0).step(cascade, X, T)[0].values, squares, strict=True)
        return cascade.with_values([old + rate * square @ (new - old) for old, new, square in triples])

    return step


def with_optimizer(optimizer: ph.SGD | ph.GaussNewton) -> Step:
    return lambda cascade, X, T: optimizer.step(cascade, X, T)[0]


def cascades(step: Step, X: np.ndarray, T: np.ndarray, n_steps: int) -> list[ph.Cascade]:
    """The cascade before each step, or nothing if it overflows."""
    rng, trail = np.random.default_rng(0), [START]
    try:
        for _ in range(n_steps + 1):
            rows = rng.choice(len(X), 128, replace=False)
            trail.append(step(trail[-1], X[rows], T[rows]))
    except (ph.DivergenceError, ValueError):
        return []
    return trail[:-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--plot", default="coefficients.png")
    options = parser.parse_args()

    pixels, labels = load_digits(return_X_y=True)
    X, X_test, T, T_test = train_test_split(pixels, signs(labels), random_state=0)
    X, X_test = paper_inputs(X, X_test)
    X, X_held, T, T_held = train_test_split(X, T, random_state=0)

    def loss(cascade: ph.Cascade, X: np.ndarray, T: np.ndarray) -> float:
        return float(np.mean(np.sum((cascade(X, check_finite=False) - T) ** 2, axis=1)))

    methods = {
        "descent on Λ, rate": {rate: on_coefficients(rate) for rate in np.logspace(-13, -7, 13)},
        "descent on Y, rate": {rate: with_optimizer(ph.SGD(rate)) for rate in np.logspace(-3, 1, 9)},
        "Gauss–Newton, α": {alpha: with_optimizer(ph.GaussNewton(alpha)) for alpha in np.logspace(-1.5, 2, 8)},
    }
    figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for name, steps in methods.items():
        trails = {value: trail for value, step in steps.items() if (trail := cascades(step, X, T, options.steps))}
        scores = {value: np.nan_to_num(loss(trail[-1], X_held, T_held), nan=np.inf) for value, trail in trails.items()}
        tuned = min(scores, key=scores.get)
        losses = [loss(cascade, X_test, T_test) for cascade in trails[tuned]]
        right = accuracy(trails[tuned][-1](X_test), T_test)
        print(f"{name} {tuned:.1g}: test loss {losses[-1]:.3f}, accuracy {right:.1%}")
        ax.semilogy(losses, label=f"{name} {tuned:.1g}")
    ax.set(xlabel="steps of 128 rows", ylabel="test loss", title="Digits, 64-16-16-10")
    ax.legend()
    figure.savefig(options.plot, dpi=90)


if __name__ == "__main__":
    main()
