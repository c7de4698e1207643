"""A surrogate study: design, fit with gradients, check, optimise and plot. python examples/surrogate.py"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import polyharm as ph

NAMES = ["damper's stiffness, N/m", "damper's damping, N·s/m", "damper's mass, kg"]
LOWER, UPPER = np.array([0.02, 0.01, 0.05]), np.array([0.25, 0.12, 0.15])
COST_PER_KG = 20.0


def simulate(designs: np.ndarray) -> np.ndarray:
    """What a tuned mass damper leaves of a struck structure's shaking, ∫ x² dt, plus the cost of its mass."""
    stiffness, damping, mass = designs.T

    def rates(time: float, flat: np.ndarray) -> np.ndarray:
        position, speed, damper_position, damper_speed, _ = flat.reshape(5, -1)
        pull = stiffness * (damper_position - position) + damping * (damper_speed - speed)
        restoring = position + 0.2 * position**3 + 0.02 * speed
        return np.concat([speed, pull - restoring, damper_speed, -pull / mass, position**2])

    start = np.zeros((5, len(designs)), dtype=designs.dtype)
    start[1] = 1
    end = solve_ivp(rates, (0, 60), start.ravel(), rtol=1e-8, atol=1e-10).y[:, -1]
    return end.reshape(5, -1)[4] + COST_PER_KG * mass


def simulate_gradients(designs: np.ndarray) -> np.ndarray:
    """By the complex step. A real simulator might have an adjoint."""
    return np.stack([simulate(designs + 1e-20j * axis).imag / 1e-20 for axis in np.eye(3)], axis=1)


def in_unit_box(designs: np.ndarray) -> np.ndarray:
    return (designs - LOWER) / (UPPER - LOWER)


def best_design(model: ph.CascadeRegressor, start: np.ndarray) -> np.ndarray:
    def cost_and_slope(unit: np.ndarray) -> tuple[float, np.ndarray]:
        design = [LOWER + unit * (UPPER - LOWER)]
        return model.predict(design)[0], model.jacobian(design)[0] * (UPPER - LOWER)

    unit = minimize(cost_and_slope, in_unit_box(start), jac=True, bounds=[(0, 1)] * 3).x
    return LOWER + unit * (UPPER - LOWER)


def plot(model: ph.CascadeRegressor, process: GaussianProcessRegressor, best: np.ndarray, path: str) -> None:
    """Both models along the stiffness, at a light damping, where the cost has a sharp dip."""
    line = np.tile([0, 0.02, best[2]], (200, 1))
    line[:, 0] = np.linspace(LOWER[0], UPPER[0], len(line))
    predictions = {
        "polyharm, on values and gradients": model.predict(line, return_std=True),
        "Gaussian process, on values": process.predict(in_unit_box(line), return_std=True),
    }
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for ax, (title, (mean, deviation)) in zip(axes, predictions.items(), strict=True):
        ax.fill_between(line[:, 0], mean - 1.645 * deviation, mean + 1.645 * deviation, alpha=0.3, label="90% interval")
        ax.plot(line[:, 0], mean, label="prediction")
        ax.plot(line[:, 0], simulate(line), "k--", linewidth=1, label="simulator")
        ax.set(title=title, xlabel=NAMES[0])
    axes[0].set_ylabel("cost")
    axes[0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--plot", default="surrogate.png")
    options = parser.parse_args()

    designs = qmc.scale(qmc.LatinHypercube(3, rng=0).random(options.runs), LOWER, UPPER)
    costs = simulate(designs)
    model = ph.CascadeRegressor(random_state=0).fit(designs, costs, gradients=simulate_gradients(designs))
    kernel = ConstantKernel() * Matern(np.ones(3), nu=2.5)
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit(in_unit_box(designs), costs)

    checks = np.random.default_rng(1).uniform(LOWER, UPPER, (300, 3))
    truth = simulate(checks)
    mean, deviation = model.predict(checks, return_std=True)
    our_error, its_error = (
        np.sqrt(np.mean((guess - truth) ** 2)) for guess in (mean, process.predict(in_unit_box(checks)))
    )
    print(f"RMSE on new designs: {our_error:.4f}; the Gaussian process has {its_error:.4f}")
    print(f"90% intervals cover {np.mean(np.abs(mean - truth) < 1.645 * deviation):.0%}")

    best = best_design(model, designs[costs.argmin()])
    (predicted,), (spread,) = model.predict([best], return_std=True)
    print("; ".join(f"{name}: {value:.3g}" for name, value in zip(NAMES, best, strict=True)))
    print(f"predicted {predicted:.3f} ± {spread:.3f}, simulated {simulate(best[None])[0]:.3f}")
    print(f"the best of the {options.runs} runs cost {costs.min():.3f}")
    plot(model, process, best, options.plot)


if __name__ == "__main__":
    main()
