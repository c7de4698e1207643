"""The likelihood that settings are chosen by, its gradient, and what it finds."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.optimize import minimize

import polyharm as ph
from polyharm.splines import KERNELS
from polyharm.splines.geometry import Geometry
from polyharm.splines.selection import best_setting, first_setting
from polyharm.splines.tuning import Free, Observations, Setting, tune

from .cases import waves


def observations(points, values, backend):
    stacks = points, values, np.linspace(0.5, 2, points.shape[1])[None, :, None] * np.ones((len(points), 1, 1))
    return Observations(*(backend.asarray(stack, "float64") for stack in stacks), backend)


@pytest.mark.parametrize("kernel", ["matern52", "thin_plate_spline", "quintic"])
def test_the_gradient_matches_differences(kernel, backend, rng):
    points = rng.uniform(-1, 1, (2, 30, 3))
    data = observations(points, np.stack([waves(each) for each in points]), backend)
    off_diagonal = 1 - np.eye(3)
    # A bend changes the span of a linear tail, which the gradient by the kernel matrix doesn't cover.
    bendable = np.array([True, False, True]) & (KERNELS[kernel].default_degree == 0)
    geometry = Geometry(
        rng.normal(0, 0.3, 3), rng.normal(0, 0.5, 3), rng.normal(0, 0.2, (3, 3)) * off_diagonal, bendable, np.zeros(3)
    )
    setting = Setting(KERNELS[kernel], KERNELS[kernel].default_degree, geometry, 0.01)

    def slope(changed):
        return (changed(1e-5).likelihood(data).deviance - changed(-1e-5).likelihood(data).deviance) / 2e-5

    def moved(step, direction):
        numbers = geometry.numbers + step * direction[:-1]
        return replace(
            setting, geometry=geometry.with_numbers(numbers), smoothing=0.01 * math.exp(step * direction[-1])
        )

    is_free = np.r_[np.ones(3), bendable, off_diagonal.ravel(), 1] > 0
    with backend.scope():
        gradient, _ = setting.likelihood(data).derivatives(geometry.motions(data.points, is_free[:-1], backend))
        expected = [slope(partial(moved, direction=direction)) for direction in np.eye(len(is_free))[is_free]]
    np.testing.assert_allclose(gradient, expected, rtol=1e-4, atol=1e-4)


def test_tuning_takes_few_steps_to_the_likeliest_setting(rng):
    points = rng.uniform(-1, 1, (1, 120, 3))
    values = np.sin(3 * points[..., :1]) * points[..., 1:2] + 0.01 * rng.standard_normal((1, 120, 1))
    data = observations(points, values, ph.get_backend("numpy"))
    start = Setting(KERNELS["matern52"], 0, Geometry.plain(3, np.ones(3, dtype=bool)), 5e-3)

    def cost(vector):
        geometry = replace(start.geometry, log_metric=vector[:3], bends=vector[3:6])
        return replace(start, geometry=geometry, smoothing=math.exp(vector[6])).judged(data).cost

    tuned = tune(data, start, Free(), evaluations=12)
    polished = minimize(cost, np.r_[tuned.geometry.numbers[:6], math.log(tuned.smoothing)], method="Powell", tol=1e-4)
    assert start.judged(data).cost - 100 > tuned.cost == pytest.approx(polished.fun, abs=1.0)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_it_finds_an_irrelevant_column_and_the_noise(noise, rng):
    points = rng.uniform(-1, 1, (1, 150, 3))
    values = np.sin(3 * points[..., :1]) * np.cos(2 * points[..., 1:2]) + noise * rng.standard_normal((1, 150, 1))
    data = observations(points, values, ph.get_backend("numpy"))
    setting = best_setting(data, first_setting(data, Geometry.plain(3), 1.0), 1.0)
    assert setting.geometry.metric[2] < 0.1 * setting.geometry.metric[:2].min()
    found = np.sqrt(setting.smoothing * setting.likelihood(data).amplitude)
    assert found == pytest.approx(noise, rel=0.3)
