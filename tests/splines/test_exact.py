"""The exact spline: its kernels, its system and its record."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RBFInterpolator
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

import polyharm as ph
from polyharm.splines import KERNELS, fit_exact, spline_from
from polyharm.splines.basis import Basis
from polyharm.splines.system import System

from .cases import ask, differences, waves

SCIPY_KERNELS = ["linear", "thin_plate_spline", "cubic", "quintic"]
NUMPY = ph.get_backend("numpy")


@pytest.mark.parametrize("kernel", SCIPY_KERNELS)
@given(
    degree=st.sampled_from([None, -1, 0, 1, 2, 3]),
    smoothing=st.sampled_from([0, 1e-3, 1, 1e3, "each"]),
    n_inputs=st.integers(1, 4),
    seed=st.integers(0, 1000),
)
def test_it_equals_scipy_inside_and_outside_the_data(kernel, degree, smoothing, n_inputs, seed):
    rng = np.random.default_rng(seed)
    points, rows = rng.random((20 * n_inputs, n_inputs)), rng.uniform(-1, 2, (50, n_inputs))
    points[:, 0] = (np.arange(len(points)) + 0.8 * points[:, 0]) / len(points)  # SciPy too fails on close pairs
    values = waves(points)
    if smoothing == "each":
        smoothing = 10 ** rng.uniform(-6, 6, len(points)) * rng.integers(0, 2, len(points))
    settings = {"kernel": kernel, "degree": degree, "smoothing": smoothing}
    with warnings.catch_warnings(action="ignore"):  # of a low degree
        expected = RBFInterpolator(points, values, **settings)(rows)
    # Below the kernel's least degree the equations can be nearly singular, and both splines then huge.
    tolerance = max(1e-6 * values.std(), 1e-9 * np.abs(expected).max())
    assert np.abs(fit_exact(points, values, **settings)(rows) - expected).max() < tolerance


@pytest.mark.parametrize("kernel", KERNELS)
def test_derivatives_match_differences(kernel, backend, rng):
    points, rows = rng.random((40, 3)), rng.random((9, 3))
    spline = fit_exact(
        points, waves(points), kernel=kernel, degree=3, smoothing=1e-4, metric=[1, 3, 2], backend=backend
    )
    assert ask(spline, "jacobian", rows) == pytest.approx(differences(spline, "__call__", rows), abs=1e-6)
    assert ask(spline, "hessian", rows) == pytest.approx(differences(spline, "jacobian", rows), abs=1e-5)
    assert np.abs(ask(spline, "hessian", points)).max() < 1e3
    assert ask(spline, "jacobian", points) == pytest.approx(differences(spline, "__call__", points), abs=1e-3)


@pytest.mark.parametrize(("kernel", "degree"), [("thin_plate_spline", 1), ("quintic", 2), ("matern52", -1)])
def test_the_system_matches_the_plain_equations(kernel, degree, backend, rng):
    points, rows, smoothing = rng.random((30, 2)), rng.uniform(-1, 2, (8, 2)), rng.uniform(0.01, 0.1, 30)
    plain = Basis(points[None], KERNELS[kernel], degree, NUMPY)
    matrix = KERNELS[kernel].value(np, cdist(points, points, "sqeuclidean")) + np.diag(smoothing)
    tail = plain.tail_matrix(points[None])[0]
    free = null_space(tail.T)
    with backend.scope():
        basis = Basis(backend.asarray(points[None], "float64"), KERNELS[kernel], degree, backend)
        system = System(basis, backend.asarray(smoothing[None, :, None], "float64"))
        inverse, log_determinant = map(backend.to_host, (system.projected_inverse(), system.log_determinant()))
        assert backend.to_host(system.freedom()) == free.shape[1]
    assert inverse[0] == pytest.approx(free @ np.linalg.solve(free.T @ matrix @ free, free.T), abs=1e-8)
    assert log_determinant[0] == pytest.approx(np.linalg.slogdet(free.T @ matrix @ free)[1])

    bordered = np.block([[matrix, tail], [tail.T, np.zeros(2 * tail.shape[1:])]])
    right = np.c_[plain.kernel_matrix(rows[None])[0], plain.tail_matrix(rows[None])[0]]
    expected = plain.peak.item() - np.sum(right @ np.linalg.pinv(bordered) * right, axis=1)
    spline = fit_exact(points, waves(points), kernel=kernel, degree=degree, smoothing=smoothing, backend=backend)
    assert ask(spline, "variance", rows) == pytest.approx(expected)


def test_leave_one_out_equals_refitting(backend, rng):
    points = rng.random((25, 2))
    spline = fit_exact(points, waves(points), smoothing=0.01, backend=backend)
    with backend.scope():
        residuals, variances, *_ = spline.some_left_out(0)
    others = fit_exact(points[1:], waves(points[1:]), smoothing=0.01, backend="numpy")
    assert residuals[:1] == pytest.approx(waves(points[:1]) - others(points[:1]))
    assert variances[0] == pytest.approx(others.variance(points[:1])[0] + 0.01)


def test_leaving_groups_out_equals_refitting(backend, rng):
    points, groups = rng.random((2, 25, 2)), rng.integers(0, 9, (2, 25))
    groups[1, 2:] = 9  # the two other points can't fix a plane
    values = np.stack([waves(each) for each in points])
    with backend.scope():
        basis = Basis(backend.asarray(points, "float64"), KERNELS["thin_plate_spline"], 1, backend)
        system = System(basis, backend.asarray(np.full((2, 25, 1), 0.01), "float64"))
        residuals, variances = system.leave_groups_out(system.solve(backend.asarray(values, "float64")).radial, groups)
    for group in np.unique(groups[0]):
        out = groups[0] == group
        others = fit_exact(points[0, ~out], values[0, ~out], smoothing=0.01, backend="numpy")
        assert residuals[0, out] == pytest.approx(values[0, out] - others(points[0, out]))
        assert variances[0, out, 0] == pytest.approx(others.variance(points[0, out]) + 0.01)
    assert np.array_equal(np.isinf(variances[1, :, 0]), groups[1] == 9)


def test_large_systems_and_many_rows_are_worked_in_chunks(backend, rng, monkeypatch):
    points, rows = rng.random((90, 2)), rng.random((600, 2))
    whole = fit_exact(points, waves(points), smoothing=1e-3, backend="numpy")
    expected = {method: ask(whole, method, rows) for method in ("__call__", "jacobian", "variance")}
    monkeypatch.setattr(backend, "chunk_elements", 4000)
    monkeypatch.setattr("polyharm.splines.system._LARGEST_KEPT", 0)
    chunked = fit_exact(points, waves(points), smoothing=1e-3, backend=backend)
    for method, answer in expected.items():
        assert ask(chunked, method, rows) == pytest.approx(answer, abs=1e-9)


def test_a_record_or_a_pickle_gives_the_same_spline(backend, rng):
    points, rows = rng.random((200, 2)), rng.random((5, 2))
    spline = fit_exact(points, waves(points), kernel="cubic", metric=[1, 2], backend=backend)
    size = len(pickle.dumps(spline))
    variance = ask(spline, "variance", rows)
    assert len(pickle.dumps(spline)) == size
    for copy in (spline_from(spline.record(), NUMPY), pickle.loads(pickle.dumps(spline)), spline.to(NUMPY)):
        assert ask(copy, "__call__", rows) == pytest.approx(ask(spline, "__call__", rows))
        assert ask(copy, "variance", rows) == pytest.approx(variance, rel=1e-4)
    for name in ("radial", "tail", "metric", "smoothing"):
        with pytest.raises(ValueError, match=name):
            spline_from(spline.record() | {name: spline.record()[name][1:]}, NUMPY)
