"""What the tests of splines share."""

import numpy as np


def waves(points):
    """Two smooth outputs."""
    return np.c_[np.sin(3 * points.sum(axis=1)), np.cos(2 * points[:, 0]) * points[:, -1]]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def ask(spline, method, rows):
    """A method's answer for host rows, on the host."""
    backend = spline.backend
    with backend.scope():
        answer = getattr(spline, method)(backend.asarray(rows, "float64"))
        assert backend.owns(answer)
        return backend.to_host(answer)


def differences(spline, method, rows, step=1e-5):
    """Central differences of a method's answer, by each column."""
    steps = step * np.eye(rows.shape[1])
    return np.stack([ask(spline, method, rows + h) - ask(spline, method, rows - h) for h in steps], -1) / (2 * step)


def survey_lines(rng, count, lines=12):
    """Points along slightly wavy lines across the unit square."""
    along = rng.random(count)
    return np.c_[along, np.arange(count) % lines / (lines - 1) + 1e-3 * np.sin(30 * along)]


def with_hole(rng, count):
    points = rng.random((2 * count, 2))
    return points[np.hypot(*(points - 0.5).T) > 0.2][:count]


def clusters(rng, count, n_inputs=2):
    """Gaussian clusters in the unit cube, whose widths differ 16-fold."""
    layout = np.random.default_rng(1)
    centres, widths = layout.uniform(0.1, 0.9, (30, n_inputs)), 10 ** layout.uniform(-2.2, -1, (30, 1))
    cluster = rng.integers(0, 30, count)
    points = centres[cluster] + widths[cluster] * rng.standard_normal((count, n_inputs))
    return np.abs(1 - np.abs(1 - points))  # reflected at the faces
