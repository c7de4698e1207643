"""Hypothesis strategies and small problems that several test files share."""

from itertools import pairwise
from typing import NamedTuple
from unittest import mock

import numpy as np
from hypothesis import strategies as st
from hypothesis.control import cleanup

import polyharm as ph
from polyharm.model.octahedron import _OctahedronExpansion

PATHS = ["closed form", "dense form"]
seeds = st.integers(0, 2**32 - 1)
dtypes = st.sampled_from(["float32", "float64"])


class Case(NamedTuple):
    cascade: ph.Cascade
    X: np.ndarray
    T: np.ndarray


def read_only(array):
    array.flags.writeable = False
    return array


def octahedron_path(path):
    """A context in which the octahedron takes one of its `PATHS`, whatever the dtype and the number of rows."""
    return mock.patch.object(_OctahedronExpansion, "_prefers_dense", return_value=path == "dense form")


def _constellation(draw, rng, n_inputs, kernel):
    kind = draw(st.sampled_from([ph.Octahedron, ph.Points, ph.Joined]))
    if kind is ph.Octahedron:
        return ph.Octahedron(n_inputs, kernel=kernel)
    C = rng.uniform(-0.2, 0.2, (draw(st.integers(2, 6)), n_inputs))
    C[:, 0] += np.linspace(-1, 1, len(C)) * len(C) / 3  # keeps them apart
    points = ph.Points(C, draw(st.sampled_from([0.0, 1e-2, 0.5])), kernel=kernel)
    return ph.Joined(points) if kind is ph.Joined else points


@st.composite
def cases(draw, backend="numpy", dtype=dtypes, outputs=("independent", "shared"), most_rows=12):
    """A cascade with random values on mixed constellations, and rows: some on and near the first one's points.

    Until the example ends, the backend's octahedra take a path that is drawn too.
    """
    path = octahedron_path(draw(st.sampled_from(PATHS)))
    path.start()
    cleanup(path.stop)

    rng, dtype = np.random.default_rng(draw(seeds)), draw(dtype)
    widths = draw(st.lists(st.integers(1, 5), min_size=2, max_size=5))
    s = widths[-1]
    copies = s if draw(st.sampled_from(outputs)) == "independent" else 1
    kernel = draw(st.sampled_from([ph.Kernel(), ph.Kernel(10, 800), ph.Kernel(6, 200)]))
    packages = []
    for n_in, n_out in pairwise([*widths[:-1], s // copies]):
        constellation = _constellation(draw, rng, n_in, kernel)
        values = rng.uniform(-1, 1, (copies, constellation.n_points, n_out)) / n_out**0.5
        if isinstance(constellation, ph.Joined):
            values /= 2  # it is the sum of two packages
        packages.append(ph.Package(constellation, values, dtype=dtype, backend=backend))
    X = rng.standard_normal((draw(st.integers(1, most_rows)), widths[0])) / widths[0] ** 0.5
    points = packages[0].constellation.points
    for row, offset in enumerate(draw(st.lists(st.sampled_from([0, 1e-9, 1e-4]), max_size=len(X)))):
        X[row] = points[rng.integers(len(points))] + offset * rng.standard_normal(widths[0])
    return Case(ph.Cascade(packages), read_only(X.astype(dtype)), read_only(rng.standard_normal((len(X), s))))


def regression(n_rows=200, n_inputs=4, n_outputs=2, seed=0):
    """Smooth targets of rows with a norm near 1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_inputs)) / n_inputs**0.5
    return read_only(X), read_only(np.sin(2 * X @ np.random.default_rng(1).standard_normal((n_inputs, n_outputs))))


def flat(cascade):
    """All values, on the host."""
    return np.concat([cascade.backend.to_host(values).ravel() for values in cascade.values]).astype(np.float64)


def tariff(rng, n_rows):
    """A smooth trend, and surcharges that depend on several thresholds at once."""
    X = np.c_[rng.random((n_rows, 2)), rng.integers(12, size=(n_rows, 4))]
    surcharges = (X[:, 2] == 3) * (X[:, 3] > 4) + (X[:, 4] % 4 == 1) * (X[:, 5] < 5) * (X[:, 0] > 0.4)
    return X, np.sin(3 * X[:, 1]) + surcharges
