"""The likelihood that settings are chosen by, its gradient, and what it finds."""

import math
from dataclasses import replace

import numpy as np
import pytest

import polyharm as ph
from polyharm.splines import KERNELS
from polyharm.splines.geometry import Geometry
from polyharm.splines.selection import best_setting, first_setting
from polyharm.splines.tuning import Observations, Setting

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

    with backend.scope():
        likelihood = setting.likelihood(data)
        flat = (backend.xp.reshape(array, (-1, 3)) for array in (data.points, likelihood.by_points()))
        gradient = geometry.pull_back(*flat, backend)
        directions = {"log_metric": rng.random(3), "bends": rng.random(3), "shear": rng.random((3, 3)) * off_diagonal}
        for name, direction in directions.items():

            def moved(step, name=name, direction=direction):
                return replace(
                    setting, geometry=replace(geometry, **{name: getattr(geometry, name) + step * direction})
                )

            assert np.sum(getattr(gradient, name) * direction) == pytest.approx(slope(moved), rel=1e-4, abs=1e-4)
        expected = slope(lambda step: replace(setting, smoothing=0.01 * math.exp(step)))
        assert likelihood.by_log_smoothing() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_it_finds_an_irrelevant_column_and_the_noise(noise, rng):
    points = rng.uniform(-1, 1, (1, 150, 3))
    values = np.sin(3 * points[..., :1]) * np.cos(2 * points[..., 1:2]) + noise * rng.standard_normal((1, 150, 1))
    data = observations(points, values, ph.get_backend("numpy"))
    setting = best_setting(data, first_setting(data, Geometry.plain(3), 1.0), 1.0)
    assert setting.geometry.metric[2] < 0.1 * setting.geometry.metric[:2].min()
    found = np.sqrt(setting.smoothing * setting.likelihood(data).amplitude)
    assert found == pytest.approx(noise, rel=0.3)
