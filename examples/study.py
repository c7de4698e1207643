"""A whole simulation study of a cooled batch reactor. python examples/study.py"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy import optimize, stats
from scipy.integrate import solve_ivp
from sklearn.base import clone
from sklearn.metrics import PredictionErrorDisplay

import polyharm as ph

NAMES = ["coolant, K", "cooling, 1/min", "activation, kJ/mol", "heat, K"]
BOUNDS = np.array([(300, 350), (0.1, 0.6), (70, 78), (20, 80)])
MINUTES = np.linspace(2, 60, 30)
RUNAWAY, THERMOMETER_NOISE = 10.0, 0.02  # K


def rate(temperature, activation):
    """Arrhenius's rate constant, in 1/min."""
    return 6e9 * np.exp(-activation / (0.008314 * temperature))


def simulate_one(coolant, cooling, activation, heat):
    """The minutes until 90% has reacted, and the warming at each of `MINUTES`. Both are NaN after a runaway."""

    def change(time, state):
        left, warming = state
        speed = rate(coolant + warming, activation) * left
        return [-speed, heat * speed - cooling * warming]

    def is_done(time, state):
        return state[0] - 0.1

    run = solve_ivp(change, (0, 1e5), [1, 0], "LSODA", MINUTES, events=is_done, rtol=1e-7, atol=1e-9)
    if run.y[1].max() > RUNAWAY:
        return np.full(1 + len(MINUTES), np.nan)
    return np.r_[run.t_events[0][0], run.y[1]]


def simulate(runs):
    """Each run's batch time (r,) and warming curve (r, 30)."""
    outputs = np.array([simulate_one(*run) for run in runs])
    return outputs[:, 0], outputs[:, 1:]


def simulate_cheaply(runs):
    """The batch time at one steady temperature: that at which the cooling balances a typical release of heat."""
    coolant, cooling, activation, heat = runs.T
    warming = 0.3 * heat * rate(coolant, activation) / cooling
    return np.log(10) / rate(coolant + warming, activation)


def design(count, seed):
    return stats.qmc.scale(stats.qmc.LatinHypercube(len(BOUNDS), rng=seed).random(count), *BOUNDS.T)


def relative_error(predicted, true):
    return np.sqrt(np.mean(np.log(predicted / true) ** 2))


def check(time_model, runs, times, ax):
    """Compare the model with runs that it has not seen."""
    predicted = time_model.predict(runs)
    low, high = time_model.predict_quantiles(runs, [0.05, 0.95]).T
    print(f"error of the batch time: {relative_error(predicted, times):.2%}")
    print(f"90% intervals cover {np.mean((low < times) & (times < high)):.0%}")
    PredictionErrorDisplay.from_predictions(times, predicted, kind="actual_vs_predicted", ax=ax)
    ax.set(title="Batch time of new runs, min", xscale="log", yscale="log", xlabel="surrogate", ylabel="simulator")


def rank_inputs(time_model, ax):
    """Sobol indices, from 25,000 predictions."""
    inputs = [stats.uniform(low, high - low) for low, high in BOUNDS]
    indices = stats.sobol_indices(func=lambda runs: np.log(time_model.predict(runs.T)), n=4096, dists=inputs, rng=0)
    ax.bar_label(ax.barh(NAMES, indices.total_order), fmt="%.3f", padding=2)
    ax.set(title="Total Sobol indices of its logarithm", xlim=(0, 1))


def calibrate(curve_model, settings, measured, ax):
    """The activation and heat that explain a curve that was measured at known `settings`, and their deviations."""

    def residuals(unknowns):
        return whitening @ (curve_model.predict([[*settings, *unknowns]])[0] - measured)

    # The surrogate's errors are alike all along a curve, so they don't average out as the thermometer's do.
    unknowns = BOUNDS[2:].mean(axis=1)
    for _ in range(2):  # their covariance depends on the answer
        draws = curve_model.sample_y([[*settings, *unknowns]], 2000, random_state=0)[0]
        covariance = np.cov(draws) + THERMOMETER_NOISE**2 * np.eye(len(MINUTES))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        result = optimize.least_squares(residuals, unknowns, bounds=BOUNDS[2:].T)
        unknowns = result.x

    ax.plot(MINUTES, draws[:, :20], "C0", alpha=0.2)
    ax.plot(MINUTES, curve_model.predict([[*settings, *unknowns]])[0], "C0", label="surrogate, with 20 draws")
    ax.plot(MINUTES, measured, "k.", label="measured")
    ax.set(title="Calibration to a measured curve", xlabel="minutes", ylabel="warming, K")
    ax.legend(loc="lower left")
    return unknowns, np.sqrt(np.diag(np.linalg.inv(result.jac.T @ result.jac)))


def quickest_settings(time_model, curve_model, chemistry, most_warming):
    """The coolant and cooling that finish soonest without warming the reactor too much."""

    def log_time_and_slopes(settings):
        run = [[*settings, *chemistry]]
        time = time_model.predict(run)[0]
        return np.log(time), time_model.jacobian(run)[0, :2] / time

    def warming(settings):
        return curve_model.predict([[*settings, *chemistry]])[0]

    limit = optimize.NonlinearConstraint(warming, -np.inf, most_warming)
    start = BOUNDS[:2].mean(axis=1)
    return optimize.minimize(log_time_and_slopes, start, jac=True, bounds=BOUNDS[:2], constraints=limit).x


def combine_simulators(model, runs, times, new_runs, new_times):
    """A last column says which simulator made each run: 0 for the cheap one, 1 for the costly one."""

    def marked(rows, mark):
        return np.c_[rows, np.full(len(rows), mark)]

    cheap_runs = np.r_[runs, design(60, seed=2)]
    X, y = np.r_[marked(cheap_runs, 0), marked(runs, 1)], np.r_[simulate_cheaply(cheap_runs), times]
    together = relative_error(clone(model).fit(X, y).predict(marked(new_runs, 1)), new_times)
    alone = relative_error(clone(model).fit(runs, times).predict(new_runs), new_times)
    print(f"error from {len(runs)} costly runs: {alone:.2%} alone, {together:.2%} with {len(cheap_runs)} cheap ones")


def add_runs(time_model, runs, times, ax):
    """Make eight more runs where they teach the most, and learn from all."""
    picks = ph.suggest(time_model, 8, BOUNDS, random_state=0)
    time_model.fit(np.r_[runs, picks], np.r_[times, simulate(picks)[0]])
    failed = np.isnan(times)
    ax.plot(*runs[~failed][:, [0, 2]].T, ".", color="gray", label="run")
    ax.plot(*runs[failed][:, [0, 2]].T, "C3x", label="failed")
    ax.plot(*picks[:, [0, 2]].T, "C0o", label="next")
    ax.set(title="The next runs", xlabel=NAMES[0], ylabel=NAMES[2])
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, frameon=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--plot", default="study.png")
    options = parser.parse_args()
    figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")

    runs = design(60, seed=0)
    times, curves = simulate(runs)
    print(f"{np.isnan(times).sum()} runs failed; the rest took {np.nanmin(times):.0f} to {np.nanmax(times):.0f} min")
    curve_model = ph.CascadeRegressor(effort=options.effort, random_state=0).fit(runs, curves)
    # It is the batch time's relative error that matters here.
    time_model = ph.CascadeRegressor(effort=options.effort, target_transform="log", random_state=0).fit(runs, times)

    new_runs = design(200, seed=1)
    new_times, _ = simulate(new_runs)
    new_runs, new_times = new_runs[np.isfinite(new_times)], new_times[np.isfinite(new_times)]
    check(time_model, new_runs, new_times, axes[0, 0])
    rank_inputs(time_model, axes[0, 1])

    # The measurement is made up here, so that the answer is known.
    settings, true_chemistry = [330, 0.3], [73, 50]
    measured = simulate_one(*settings, *true_chemistry)[1:]
    measured += np.random.default_rng(0).normal(0, THERMOMETER_NOISE, len(MINUTES))
    chemistry, deviations = calibrate(curve_model, settings, measured, axes[1, 0])
    for name, value, deviation, true in zip(NAMES[2:], chemistry, deviations, true_chemistry, strict=True):
        print(f"{name}: {value:.2f} ± {deviation:.2f}, truly {true}")

    best = quickest_settings(time_model, curve_model, chemistry, most_warming=3.0)
    (time,), (curve,) = simulate([[*best, *true_chemistry]])
    print(f"quickest within 3 K: coolant at {best[0]:.1f} K, which takes {time:.0f} min and warms {curve.max():.2f} K")

    combine_simulators(time_model, runs[:12], times[:12], new_runs, new_times)
    add_runs(time_model, runs, times, axes[1, 1])
    print(f"error after 8 more runs: {relative_error(time_model.predict(new_runs), new_times):.2%}")
    figure.savefig(options.plot, dpi=90)


if __name__ == "__main__":
    main()
