"""A cascade's second derivatives by its inputs."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import polyharm as ph
from polyharm.testing import assert_close

from ..cases import cases


def differences_of_the_jacobian(cascade, X, step):
    exact, X = cascade.astype("float64"), X.astype(np.float64)
    changes = [exact.jacobian(X + shift) - exact.jacobian(X - shift) for shift in step * np.eye(X.shape[1])]
    return np.stack(changes, axis=-1) / (2 * step)


@given(data=st.data())
def test_hessians_match_finite_differences(backend, data):
    cascade, X, _ = data.draw(cases(backend))
    hessian = cascade.hessian(X)
    assert hessian.dtype == cascade.dtype
    assert np.isfinite(hessian).all()
    np.testing.assert_array_equal(hessian, hessian.mT)

    # Differences say nothing within a few steps of a point.
    distances = np.linalg.norm(X[:, None] - cascade.packages[0].constellation.points, axis=-1)
    apart = distances.min(axis=1) > 1e-3
    assume(apart.any())
    tolerance = {"float32": 2e-3, "float64": 1e-5}[cascade.dtype]
    assert_close(hessian[apart], differences_of_the_jacobian(cascade, X[apart], 1e-5), tolerance, floor=1)


@pytest.mark.parametrize(
    "constellation", [ph.Octahedron(2), ph.Points([[0, 0], [1, 2], [-1, 0.5]]), ph.Joined(ph.Points([[0.5, 2]], 0.1))]
)
def test_on_a_point_its_own_kernel_counts_as_at_a_distance_of_1e_6(backend, constellation, rng):
    package = ph.Package(constellation, rng.standard_normal((constellation.n_points, 1)), backend=backend)
    C, coefficients = constellation.points, backend.to_host(package.coefficients)[:, 0]
    expected = coefficients[0] * 2 * (np.log(1e-12) + 1 - 10) * np.eye(2)
    for coefficient, offset in zip(coefficients[1:], C[0] - C[1:], strict=True):
        m = offset @ offset
        expected += coefficient * (2 * (np.log(m) + 1 - 10) * np.eye(2) + 4 * np.outer(offset, offset) / m)
    assert_close(ph.Cascade([package]).hessian(C[:1])[0, 0], expected, 1e-9)


@pytest.mark.parametrize("outputs", ["independent", "shared"])
def test_hessians_in_chunks_are_those_of_single_rows_and_stay_on_the_backend(backend, outputs, rng):
    cascade = ph.Cascade.from_widths([30, 8, 3], outputs=outputs, dtype="float64", backend=backend)
    cascade = cascade.with_values([rng.uniform(-1, 1, values.shape) / 3 for values in cascade.values])
    X = rng.standard_normal((401, 30)) / 6
    hessian = cascade.hessian(backend.asarray(X, "float64"))
    assert backend.owns(hessian)
    rows = [0, 200, 400]
    assert_close(backend.to_host(hessian)[rows], differences_of_the_jacobian(cascade, X[rows], 1e-5), 1e-6)
