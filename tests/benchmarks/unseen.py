"""Three small simulators that no default was chosen on. They give their runs in the form of the recorded ones."""

import numpy as np
from scipy.stats import qmc

from .recorded import Simulator


def integrate(slopes, state, step, n_steps):
    """Every state of the classical Runge–Kutta method, (n_steps, ...)."""
    states = []
    for _ in range(n_steps):
        first = slopes(state)
        second = slopes(state + step / 2 * first)
        third = slopes(state + step / 2 * second)
        state = state + step / 6 * (first + 2 * second + 2 * third + slopes(state + step * third))
        states.append(state)
    return np.array(states)


def epidemic(X):
    """The share of people who are infectious after 120 days, in an SEIR model with vaccination."""
    contacts, latent_days, infectious_days, vaccination, seed_share = X.T

    def slopes(state):
        susceptible, exposed, infectious = state
        new, onset = contacts * susceptible * infectious, exposed / latent_days
        return np.stack([-new - vaccination * susceptible, new - onset, onset - infectious / infectious_days])

    return integrate(slopes, np.stack([1 - seed_share, seed_share, 0 * seed_share]), 0.25, 480)[-1, 2]


def shell(X):
    """The range of a projectile whose drag rises at the speed of sound, in air that thins with height."""
    speed, angle, mass, diameter, wind = X.T

    def slopes(state):
        _, height, along, up = state
        airspeed = np.hypot(along - wind, up)
        coefficient = 0.3 + 0.12 * np.tanh((airspeed - 330) / 25)
        drag = 0.6 * np.exp(-np.maximum(height, 0) / 8500) * coefficient * np.pi * diameter**2 / 4 * airspeed / mass
        return np.stack([along, up, -drag * (along - wind), -9.81 - drag * up])

    start = np.stack([0 * speed, 0 * speed, speed * np.cos(angle), speed * np.sin(angle)])
    paths = integrate(slopes, start, 0.1, 1600)
    landing, runs = np.argmax(paths[:, 1] < 0, axis=0), np.arange(len(X))
    before, after = paths[landing - 1, :2, runs], paths[landing, :2, runs]
    return before[:, 0] + (after[:, 0] - before[:, 0]) * before[:, 1] / (before[:, 1] - after[:, 1])


def wall(X):
    """The temperature at the back of a wall over 40 minutes, as a fire heats its front and boils its water."""
    thickness, conductivity, fire, emissivity, water = X.T
    cell = thickness / 8

    def slopes(heat):
        front = emissivity * 5.67e-8 * (fire**4 - heat[0] ** 4) + 25 * (fire - heat[0])
        flows = np.vstack([front, -conductivity * np.diff(heat, axis=0) / cell, 9 * (heat[-1] - 293)])
        capacity = 1.2e6 + water * 5e7 * np.exp(-(((heat - 373) / 25) ** 2))
        return -np.diff(flows, axis=0) / (capacity * cell)

    return integrate(slopes, np.full((8, len(X)), 293.0), 2.0, 1200)[29::30, -1].T


BOXES = {
    epidemic: [(0.15, 0.6), (2, 7), (4, 10), (0, 0.01), (1e-5, 1e-3)],
    shell: [(150, 700), (0.2, 1.2), (3, 40), (0.06, 0.15), (-20, 20)],
    wall: [(0.04, 0.1), (0.3, 1.2), (800, 1300), (0.4, 0.9), (0.0, 0.1)],
}


def simulators():
    found = {}
    for function, box in BOXES.items():
        X = qmc.scale(qmc.Sobol(len(box), rng=0).random(1024), *np.transpose(box))
        X_test = np.random.default_rng(1).uniform(*np.transpose(box), (1000, len(box)))
        arrays = {"X": X, "y": function(X), "X_test": X_test, "y_test": function(X_test)}
        found[function.__name__] = Simulator(arrays | ({"log_y": True} if function is epidemic else {}))
    return found
