"""`Backend.cholesky`, against NumPy's general routines."""

import numpy as np
import pytest

from polyharm.testing import assert_close


def positive_definite(rng, count, order):
    roots = rng.standard_normal((count, order, 2 * order))
    return roots @ roots.mT / order


# CuPy has a path for one matrix, one for a stack of small ones, and one for a stack of large ones.
@pytest.mark.parametrize(("count", "order"), [(1, 1), (1, 6), (3, 6), (2, 513)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
def test_solution_inverse_and_determinant(backend, rng, count, order, dtype, tolerance):
    matrices, shift = positive_definite(rng, count, order), 1 + rng.random((count, 1, 1))
    shifted = matrices + shift * np.eye(order)
    with backend.scope():
        given = backend.asarray(matrices, dtype, copy=True)
        solve = backend.cholesky(given, backend.asarray(shift, dtype))
        for columns in (1, 4):
            right = rng.standard_normal((count, order, columns)).astype(dtype)
            given_right = backend.asarray(right, dtype, copy=True)
            assert_close(solve(given_right), np.linalg.solve(shifted, right), tolerance)
            assert_close(solve.energies(given_right), np.sum(right * np.linalg.solve(shifted, right), 1), tolerance)
            np.testing.assert_array_equal(backend.to_host(given_right), right)
        assert_close(solve.inverse(), np.linalg.inv(shifted), tolerance)
        assert_close(solve.log_determinant(), np.linalg.slogdet(shifted).logabsdet, tolerance)
    np.testing.assert_array_equal(backend.to_host(given), matrices.astype(dtype))


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_indefinite_matrix_has_no_determinant_and_spoils_no_other(backend, rng, overwrite):
    matrices = positive_definite(rng, 2, 4)
    matrices[0] = np.diag([1.0, 2.0, -1.0, -3.0])
    with backend.scope():
        given, shift = backend.asarray(matrices, "float64", copy=True), backend.asarray(np.zeros((2, 1, 1)), "float64")
        solve = backend.cholesky(given.mT, shift, overwrite=overwrite)
        determinants, inverses = backend.to_host(solve.log_determinant()), backend.to_host(solve.inverse())
    assert np.isnan(determinants[0])
    assert_close(inverses[1], np.linalg.inv(matrices[1]), 1e-12)
