"""Grid a noisy survey, and plot its heights, slopes and deviation: python examples/survey.py"""

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np

import polyharm as ph

#: The survey's south-west corner in UTM metres, its width, and the noise of a measured height.
CORNER, WIDTH, NOISE = np.array([436_000.0, 5_408_000.0]), 10_000.0, 0.5


def ground(positions: np.ndarray) -> np.ndarray:
    """The true height in metres: rolling hills, in which longer waves are higher."""
    rng = np.random.default_rng(4)
    lengths, angles = np.geomspace(600, 12_000, 48), rng.uniform(0, np.pi, 48)
    wave_numbers = 2 * np.pi / lengths * np.array([np.cos(angles), np.sin(angles)])
    return 620 + np.sin((positions - CORNER) @ wave_numbers + rng.uniform(0, 7, 48)) @ (lengths / 700) ** 1.2


def survey(count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions along 26 wavering lines, with one site mapped densely, and a gap where there was no access."""
    east = rng.random(count)
    north = rng.integers(0, 26, count) / 25 + 0.003 * np.sin(25 * east)
    positions = np.c_[east, north]
    positions[: count // 5] = rng.normal([0.25, 0.3], 0.04, (count // 5, 2))
    return CORNER + WIDTH * positions[np.hypot(*(positions - [0.68, 0.66]).T) > 0.12]


def plot(positions: np.ndarray, maps: dict[str, np.ndarray], path: str) -> None:
    figure, axes = plt.subplots(1, 3, figsize=(15, 4.6), sharey=True, layout="constrained")
    (west, south), (east, north) = CORNER / 1000, (CORNER + WIDTH) / 1000
    for axis, (title, image), colours in zip(axes, maps.items(), ["terrain", "magma", "viridis"], strict=True):
        figure.colorbar(axis.imshow(image, origin="lower", extent=(west, east, south, north), cmap=colours))
        axis.set(title=title, xlabel="Easting, km", xlim=(west, east), ylim=(south, north))
    axes[0].plot(*(positions[:: 1 + len(positions) // 10_000] / 1000).T, "k,", alpha=0.5)
    axes[0].set_ylabel("Northing, km")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=200_000)
    parser.add_argument("--grid", type=int, default=300, help="nodes along each side")
    parser.add_argument("--plot", default="survey.png")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    positions = survey(options.points, rng)
    measured = ground(positions) + NOISE * rng.standard_normal(len(positions))
    steps = np.linspace(0, WIDTH, options.grid)
    nodes = CORNER + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)

    model = ph.PolyharmonicSpline()
    start = time.perf_counter()
    model.fit(positions, measured)
    heights, deviations = model.predict(nodes, return_std=True)
    slopes = np.degrees(np.arctan(np.linalg.norm(model.jacobian(nodes), axis=1)))
    print(f"Gridded {len(positions):,} points on {len(nodes):,} nodes in {time.perf_counter() - start:.1f} s.")
    print(f"RMSE on held-out stretches of the survey: {model.held_out_error_:.2f} m")

    errors = heights - ground(nodes)
    new_errors = errors + NOISE * rng.standard_normal(len(nodes))
    print(f"Median error: {np.median(np.abs(errors)):.2f} m")
    print(f"New measurements within the 90% interval: {np.mean(np.abs(new_errors) < 1.645 * deviations):.0%}")

    maps = {"Height, m": heights, "Slope, degrees": slopes, "Deviation, m": deviations}
    plot(positions, {title: values.reshape(options.grid, -1) for title, values in maps.items()}, options.plot)


if __name__ == "__main__":
    main()
