"""Cholesky factors on CuPy. `cupy.linalg.cholesky` always copies its matrices, so cuSOLVER is called directly."""

import array_api_compat.cupy
import cupy
import cupyx.lapack
from cupy_backends.cuda.libs import cublas, cusolver
from cupyx.scipy.linalg import solve_triangular

from .cholesky import Cholesky
from .generic import Array

# The batched routines are meant for small matrices.
_LARGEST_BATCHED = 512
# cuSOLVER reads by columns, so its upper triangle is our lower one.
_LOWER = cublas.CUBLAS_FILL_MODE_UPPER

_spoil_where_failed = cupy.ElementwiseKernel(
    "int32 status", "T diagonal", "if (status != 0) diagonal = CUDART_NAN", "polyharm_spoil_where_failed"
)


class CuPyCholesky(Cholesky):
    """Overwrites the lower triangles of C-contiguous matrices with their factors. It never synchronises."""

    def __init__(self, matrices: Array, shift: Array) -> None:
        super().__init__(array_api_compat.cupy, matrices)
        count, order, _ = matrices.shape
        self._batched = count > 1 and order <= _LARGEST_BATCHED
        diagonals = self.factor_diagonals()
        diagonals += shift[:, 0]
        statuses = cupy.empty((count, 1), dtype=cupy.int32)
        if self._batched:
            _factorise_stack(matrices, statuses)
        else:
            for matrix, status in zip(matrices, statuses, strict=True):
                _factorise(matrix, status)
        _spoil_where_failed(statuses, diagonals)

    def __call__(self, right: Array) -> Array:
        if self._batched:
            # Not the batched potrs, which takes three launches for each column.
            half = solve_triangular(self.matrices, right, lower=True)
            return solve_triangular(self.matrices, half, lower=True, trans="T", overwrite_b=True)
        solutions = [
            cupyx.lapack.potrs(factor, columns.copy(order="F"), lower=True)
            for factor, columns in zip(self.matrices, right, strict=True)
        ]
        return solutions[0][None] if len(solutions) == 1 else cupy.stack(solutions)

    def energies(self, right: Array) -> Array:
        if self._batched:
            halves = solve_triangular(self.matrices, right, lower=True)
        else:
            pairs = zip(self.matrices, right, strict=True)
            # The transpose is laid out as cuBLAS wants, so it is not copied.
            halves = cupy.stack([solve_triangular(factor.T, columns, trans="T") for factor, columns in pairs])
        halves *= halves
        return halves.sum(axis=1)

    def factor_diagonals(self) -> Array:
        return self.matrices.diagonal(axis1=1, axis2=2)


def _factorise(matrix: Array, status: Array) -> None:
    if matrix.dtype == cupy.float32:
        potrf, workspace_size = cusolver.spotrf, cusolver.spotrf_bufferSize
    else:
        potrf, workspace_size = cusolver.dpotrf, cusolver.dpotrf_bufferSize
    handle, order = cupy.cuda.Device().cusolver_handle, len(matrix)
    size = workspace_size(handle, _LOWER, order, matrix.data.ptr, order)
    workspace = cupy.empty(size, dtype=matrix.dtype)
    potrf(handle, _LOWER, order, matrix.data.ptr, order, workspace.data.ptr, size, status.data.ptr)


def _factorise_stack(matrices: Array, statuses: Array) -> None:
    potrf = cusolver.spotrfBatched if matrices.dtype == cupy.float32 else cusolver.dpotrfBatched
    count, order, _ = matrices.shape
    first, step = matrices.data.ptr, order * order * matrices.itemsize
    addresses = cupy.arange(first, first + count * step, step, dtype=cupy.uintp)
    potrf(cupy.cuda.Device().cusolver_handle, _LOWER, order, addresses.data.ptr, order, statuses.data.ptr, count)
