"""Test problems of the computer-experiments literature, an ODE, and the peers that a user would fit to them."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.integrate import solve_ivp
from scipy.stats import norm, qmc
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel


class Problem(NamedTuple):
    """A function of the columns, and each column's range."""

    function: Callable
    box: list

    def __call__(self, X):
        return self.function(*X.T)

    def design(self, n_runs, seed, n_test=5000):
        """A Latin hypercube and uniform test rows, each with its values."""
        low, high = np.array(self.box, dtype=float).T
        X = low + (high - low) * qmc.LatinHypercube(len(low), seed=seed).random(n_runs)
        X_test = low + (high - low) * np.random.default_rng(seed + 1).random((n_test, len(low)))
        return X, self(X), X_test, self(X_test)

    def gradients(self, X):
        steps = 1e-6 * np.diag(np.ptp(self.box, axis=1))
        return np.stack([(self(X + step) - self(X - step)) / (2 * step.sum()) for step in steps], axis=-1)


def branin(u, v):
    valley = v - 5.1 * (u / (2 * np.pi)) ** 2 + 5 * u / np.pi - 6
    return valley**2 + (10 - 1.25 / np.pi) * np.cos(u) + 10


def ishigami(u, v, w):
    return np.sin(u) + 7 * np.sin(v) ** 2 + w**4 * np.sin(u) / 10


def call_option(spot, years, rate, volatility, dividend):
    """Black and Scholes' price, at a strike of 1."""
    forward, width = spot * np.exp((rate - dividend) * years), volatility * np.sqrt(years)
    moneyness = np.log(forward) / width
    return np.exp(-rate * years) * (forward * norm.cdf(moneyness + width / 2) - norm.cdf(moneyness - width / 2))


HARTMANN_WELLS = [
    (1.0, [10, 3, 17, 3.5, 1.7, 8], [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886]),
    (1.2, [0.05, 10, 17, 0.1, 8, 14], [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991]),
    (3.0, [3, 3.5, 1.7, 10, 17, 8], [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650]),
    (3.2, [17, 8, 0.05, 10, 0.1, 14], [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381]),
]


def hartmann(*columns):
    X = np.stack(columns, axis=1)
    return -sum(depth * np.exp(-((X - centre) ** 2) @ rates) for depth, rates, centre in HARTMANN_WELLS)


def piston(mass, area, volume, spring, pressure, ambient, gas):
    force = pressure * area + 19.62 * mass - spring * volume / area
    energy = pressure * volume * ambient / gas
    swept = area * (np.sqrt(force**2 + 4 * spring * energy) - force) / (2 * spring)
    return 2 * np.pi * np.sqrt(mass / (spring + energy * (area / swept) ** 2))


def borehole(radius, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity):
    resistance = np.log(reach / radius) * (1 / upper_flow + 1 / lower_flow) + 2 * length / (radius**2 * conductivity)
    return 2 * np.pi * (upper_head - lower_head) / resistance


def robot_arm(*columns):
    angles, lengths = np.cumsum(columns[:4], axis=0), np.array(columns[4:])
    return np.abs(np.sum(lengths * np.exp(1j * angles), axis=0))


def sobol_g(*columns):
    return np.prod([(np.abs(4 * column - 2) + i / 2) / (1 + i / 2) for i, column in enumerate(columns)], axis=0)


def wing(area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint):
    cosine = np.cos(np.deg2rad(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 / (100 * thickness / cosine) ** 0.3
    return 0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * gross) ** 0.49 + area * paint


def friedman(a, b, c, d, e, *_):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def oscillator(mass, stiffness, damping, frequency):
    """A driven oscillator's amplitude, through its resonance."""
    return 1 / np.hypot(stiffness - mass * frequency**2, damping * frequency)


def cantilever(modulus, length, width, height, sideways, down):
    return 4 * length**3 / (modulus * width * height) * np.hypot(down / height**2, sideways / width**2)


def reactor(temperature, first_energy, second_energy, seconds, feed):
    """The yield of B in A → B → C, with Arrhenius rates."""
    first = 0.5 * np.exp(first_energy * (1 / 350 - 1 / temperature))
    second = 0.05 * np.exp(second_energy * (1 / 350 - 1 / temperature))
    return feed * first * (np.exp(-second * seconds) - np.exp(-first * seconds)) / (first - second)


def plume(rate, wind, height, downwind, across, spread, lift):
    """A Gaussian plume's concentration on the ground."""
    wide, tall = spread * downwind**0.9, lift * downwind**0.85
    return rate / (np.pi * wind * wide * tall) * np.exp(-((across / wide) ** 2 + (height / tall) ** 2) / 2)


def schedule(*days):
    """The length of a project with three parallel paths, which has kinks where the longest changes."""
    paths = days[0] + days[1] + days[2], days[3] + days[4] * days[5], days[6] ** 2 + days[7] + days[1]
    return np.max(paths, axis=0) + days[8]


def quarter_car(body, wheel, spring, damper, stiffening, tyre, speed):
    """The height of a car's body at 200 times, as it goes over a bump."""

    def rates(time, flat):
        body_height, body_speed, wheel_height, wheel_speed = flat.reshape(4, -1)
        travel = body_height - wheel_height
        suspension = travel * (spring + stiffening * travel**2) + damper * (body_speed - wheel_speed)
        bump = 0.06 * np.exp(-4 * (speed * time - 1.5) ** 2)
        on_wheel = suspension + tyre * (bump - wheel_height)
        return np.concat([body_speed, -suspension / body, wheel_speed, on_wheel / wheel])

    start, times = np.zeros(4 * len(body)), np.linspace(0, 1.5, 200)
    return solve_ivp(rates, (0, 1.5), start, method="DOP853", t_eval=times, rtol=1e-8, atol=1e-10).y[: len(body)]


UNIT = (0, 1)
#: The functions that the defaults were developed on.
STANDARD = {
    "branin": Problem(branin, [(-5, 10), (0, 15)]),
    "ishigami": Problem(ishigami, [(-np.pi, np.pi)] * 3),
    "call": Problem(call_option, [(0.5, 1.5), (0.05, 2), (0, 0.1), (0.05, 0.6), (0, 0.05)]),
    "hartmann": Problem(hartmann, [UNIT] * 6),
    "piston": Problem(
        piston, [(30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360)]
    ),
    "borehole": Problem(
        borehole,
        [(0.05, 0.15), (100, 5e4), (63070, 115600), (990, 1110), (63.1, 116), (700, 820), (1120, 1680), (9855, 12045)],
    ),
    "robot": Problem(robot_arm, [(0, 2 * np.pi)] * 4 + [UNIT] * 4),
    "sobol_g": Problem(sobol_g, [UNIT] * 8),
    "wing": Problem(
        wing,
        [
            (150, 200),
            (220, 300),
            (6, 10),
            (-10, 10),
            (16, 45),
            (0.5, 1),
            (0.08, 0.18),
            (2.5, 6),
            (1700, 2500),
            (0.025, 0.08),
        ],
    ),
    "friedman": Problem(friedman, [UNIT] * 20),
}
#: Functions that played no part in that.
FRESH = {
    "oscillator": Problem(oscillator, [(0.8, 1.2), (0.7, 1.5), (0.15, 0.6), (0.3, 1.8)]),
    "cantilever": Problem(cantilever, [(6e10, 2.1e11), (1, 3), (0.03, 0.1), (0.05, 0.15), (0, 800), (200, 1500)]),
    "reactor": Problem(reactor, [(310, 390), (4000, 6000), (6000, 8000), (1, 30), (0.5, 2)]),
    "plume": Problem(plume, [(1, 5), (2, 10), (20, 60), (300, 2000), (-150, 150), (0.15, 0.3), (0.1, 0.2)]),
    "schedule": Problem(schedule, [(0.5, 2)] * 9),
}
CURVES = Problem(quarter_car, [(250, 450), (25, 55), (1.2e4, 4e4), (600, 4000), (0, 3e6), (1.5e5, 2.8e5), (4, 12)])


def relative_error(predicted, truth):
    """RMSE / σ(y)."""
    return float(np.sqrt(np.mean((predicted - truth) ** 2) / np.mean(truth.var(axis=0))))


class GaussianProcess:
    """scikit-learn's Matérn 5/2 process with white noise. It learns a length for each column on 500 rows."""

    def __init__(self, X, y):
        self.least, self.span = X.min(axis=0), np.ptp(X, axis=0)
        unit = (X - self.least) / self.span
        signal = ConstantKernel(1, (1e-2, 1e6)) * Matern(np.ones(X.shape[1]), (1e-2, 1e4), nu=2.5)
        self.model = GaussianProcessRegressor(signal + WhiteKernel(1e-6, (1e-10, 1)), normalize_y=True)
        with warnings.catch_warnings(action="ignore"):
            learned = self.model.fit(unit[:500], y[:500]).kernel_
        if len(X) > 500:
            jitter = 1e-10 + 1e-13 * learned.k1.k1.constant_value
            self.model = GaussianProcessRegressor(learned, alpha=jitter, optimizer=None, normalize_y=True).fit(unit, y)

    def predict(self, X):
        return self.model.predict((X - self.least) / self.span)


class ComponentProcesses:
    """A `GaussianProcess` for each of 20 principal components."""

    def __init__(self, X, Y):
        self.components = PCA(20)
        self.processes = [GaussianProcess(X, scores) for scores in self.components.fit_transform(Y).T]

    def predict(self, X):
        return self.components.inverse_transform(np.column_stack([process.predict(X) for process in self.processes]))


class Network:
    """Three SiLU layers of 128, trained for 20,000 steps of 256 rows by AdamW on a one-cycle rate."""

    def __init__(self, X, y, steps=20_000):
        torch.manual_seed(0)
        self.mean, self.spread, self.offset, self.scale = X.mean(axis=0), X.std(axis=0), y.mean(), y.std()
        inputs, targets = self.inputs(X), torch.tensor((y[:, None] - self.offset) / self.scale).float()
        self.layers = torch.nn.Sequential()
        for width in (X.shape[1], 128, 128):
            self.layers.extend([torch.nn.Linear(width, 128), torch.nn.SiLU()])
        self.layers.append(torch.nn.Linear(128, 1))
        optimizer = torch.optim.AdamW(self.layers.parameters(), weight_decay=0.01, fused=True)
        rate = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
        for _ in range(steps):
            batch = torch.randint(len(X), (256,))
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(self.layers(inputs[batch]), targets[batch]).backward()
            optimizer.step()
            rate.step()

    def inputs(self, X):
        return torch.tensor((X - self.mean) / self.spread).float()

    @torch.no_grad()
    def predict(self, X):
        return self.offset + self.scale * self.layers(self.inputs(X))[:, 0].numpy()


class EnhancedKriging:
    """SMT's gradient-enhanced kriging, GEKPLS, with up to three components."""

    def __init__(self, X, y, gradients, box):
        from smt.design_space import DesignSpace
        from smt.surrogate_models import GEKPLS

        components = min(3, X.shape[1])
        options = {"n_comp": components, "theta0": [1e-2] * components, "extra_points": components}
        self.model = GEKPLS(design_space=DesignSpace(np.array(box, dtype=float)), print_global=False, **options)
        self.model.set_training_values(X, y)
        for column in range(X.shape[1]):
            self.model.set_training_derivatives(X, gradients[:, [column]], column)
        with warnings.catch_warnings(action="ignore"):
            self.model.train()

    def predict(self, X):
        return self.model.predict_values(X)[:, 0]
