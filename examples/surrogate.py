"""Fit a surrogate to a simulator, then optimise it by its gradients: python examples/surrogate.py"""

import argparse

import numpy as np
from scipy.optimize import minimize
from scipy.stats import qmc

import polyharm as ph

NAMES = ["angle, degrees", "mass, kg", "spin, rad/s"]
LOWER, UPPER = np.array([10.0, 0.02, 0.0]), np.array([70.0, 0.3, 600.0])


def simulate(designs: np.ndarray) -> np.ndarray:
    """How far a spinning ball flies, in metres, when launched with 100 J, under drag and lift."""
    angle, mass, spin = designs.T
    velocity = np.sqrt(200 / mass) * np.exp(1j * np.radians(angle))
    position, distance, dt = np.zeros_like(velocity), np.zeros_like(mass), 2e-3
    while (flying := distance == 0).any():
        speed = np.abs(velocity)
        force = velocity * (-(2e-4 + 4e-7 * spin) * speed + 2.5e-5j * spin)
        velocity = velocity + dt * (force / mass - 9.81j)
        position = position + dt * velocity
        landed = flying & (position.imag < 0)
        distance[landed] = (position.real - position.imag * velocity.real / velocity.imag)[landed]
    return distance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--plot", default="surrogate.png")
    options = parser.parse_args()

    designs = qmc.scale(qmc.Halton(3, seed=0).random(options.runs), LOWER, UPPER)
    distances = simulate(designs)
    model = ph.CascadeRegressor(random_state=0).fit(designs, distances)

    def shortfall(unit: np.ndarray) -> tuple[float, np.ndarray]:
        distance, pullback = model.vjp([LOWER + unit * (UPPER - LOWER)])
        return -distance[0], pullback([-1.0])[0] * (UPPER - LOWER)

    unit = minimize(shortfall, np.full(3, 0.5), jac=True, bounds=[(0, 1)] * 3).x
    best = (LOWER + unit * (UPPER - LOWER))[None]
    (predicted,), (deviation,) = model.predict(best, return_std=True)
    print("; ".join(f"{name}: {value:.3g}" for name, value in zip(NAMES, best[0], strict=True)))
    print(f"predicted {predicted:.1f} ± {deviation:.1f} m, simulated {simulate(best)[0]:.1f} m")
    print(f"the best of the {options.runs} runs flew {distances.max():.1f} m")

    figure = ph.plot.surface(model, designs, [0, 1], at=best)
    for ax in figure.axes[:2]:
        ax.plot(*best[0, :2], "r*")
        ax.set(xlabel=NAMES[0], ylabel=NAMES[1])
    figure.savefig(options.plot, dpi=80)


if __name__ == "__main__":
    main()
