"""cuBLAS, on column-major matrices. The arguments are in the order of NVIDIA's reference."""

import numpy as np
from scipy.linalg import get_blas_funcs

from . import cusolver
from .libraries import DTYPE_OF_CODE, as_launch, in_both_precisions, provide_module
from .memory import addresses, matrix, view

CONSTANTS = {
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
    "CUBLAS_OP_C": 2,
    "CUBLAS_FILL_MODE_LOWER": 0,
    "CUBLAS_FILL_MODE_UPPER": 1,
    "CUBLAS_SIDE_LEFT": 0,
    "CUBLAS_DIAG_NON_UNIT": 0,
    "CUBLAS_DIAG_UNIT": 1,
    "CUBLAS_GEMM_DEFAULT": -1,
    "CUBLAS_GEMM_DEFAULT_TENSOR_OP": 99,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_32F_PEDANTIC": 69,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_64F_PEDANTIC": 71,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
}


def _scalar(address, dtype):
    return view(address, dtype, ())[()]


def _operand(address, dtype, transpose, rows, columns, leading):
    """A matrix that has this shape after the transposition, if any."""
    if transpose:
        return matrix(address, dtype, columns, rows, leading).T
    return matrix(address, dtype, rows, columns, leading)


def _rounded_to_tf32(x):
    """float32 with 10 bits of its 23 kept, as tensor cores read it."""
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def gemm(dtype, _handle, transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, compute=None):
    left = _operand(a, dtype, transpose_a, m, k, lda)
    right = _operand(b, dtype, transpose_b, k, n, ldb)
    if compute == CONSTANTS["CUBLAS_COMPUTE_32F_FAST_TF32"]:
        left, right = _rounded_to_tf32(left), _rounded_to_tf32(right)
    result = matrix(c, dtype, m, n, ldc)
    product = _scalar(alpha, dtype) * (left @ right)
    if _scalar(beta, dtype) != 0:  # otherwise C may hold anything
        product += _scalar(beta, dtype) * result
    result[...] = product


def gemm_ex(*arguments):
    *sizes, alpha, a, code, lda, b, _, ldb, beta, c, _, ldc, compute, _algorithm = arguments
    gemm(DTYPE_OF_CODE[code], *sizes, alpha, a, lda, b, ldb, beta, c, ldc, compute)


def gemm_strided_batched_ex(*arguments):
    *sizes, alpha, a, code, lda, step_a, b, _, ldb, step_b, beta, c, _, ldc, step_c, count, compute, _ = arguments
    dtype = np.dtype(DTYPE_OF_CODE[code])
    for _ in range(count):
        gemm(dtype, *sizes, alpha, a, lda, b, ldb, beta, c, ldc, compute)
        a += step_a * dtype.itemsize
        b += step_b * dtype.itemsize
        c += step_c * dtype.itemsize


def gemm_batched(*arguments):
    *leading, all_a, lda, all_b, ldb, beta, all_c, ldc, count = arguments
    for a, b, c in zip(addresses(all_a, count), addresses(all_b, count), addresses(all_c, count), strict=True):
        gemm(*leading, a, lda, b, ldb, beta, c, ldc)


def geam(dtype, _handle, transpose_a, transpose_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc):
    total = _scalar(alpha, dtype) * _operand(a, dtype, transpose_a, m, n, lda)
    if _scalar(beta, dtype) != 0:
        total += _scalar(beta, dtype) * _operand(b, dtype, transpose_b, m, n, ldb)
    matrix(c, dtype, m, n, ldc)[...] = total


def trsm(dtype, _handle, side, upper, transpose, unit_diagonal, m, n, alpha, a, lda, b, ldb):
    order = n if side else m
    triangle, right = matrix(a, dtype, order, order, lda), matrix(b, dtype, m, n, ldb)
    options = {"side": side, "lower": not upper, "trans_a": transpose, "diag": unit_diagonal}
    right[...] = get_blas_funcs("trsm", dtype=dtype)(_scalar(alpha, dtype), triangle, right, **options)


def trsm_batched(*arguments):
    *leading, all_a, lda, all_b, ldb, count = arguments
    for a, b in zip(addresses(all_a, count), addresses(all_b, count), strict=True):
        trsm(*leading, a, lda, b, ldb)


def getrf_batched(dtype, handle, n, all_a, lda, pivots, statuses, count):
    for i, a in enumerate(addresses(all_a, count)):
        cusolver.getrf(dtype, handle, n, n, a, lda, None, pivots + 4 * n * i, statuses + 4 * i)


def getrs_batched(dtype, handle, transpose, n, columns, all_a, lda, pivots, all_b, ldb, host_status, count):
    for i, (a, b) in enumerate(zip(addresses(all_a, count), addresses(all_b, count), strict=True)):
        cusolver.getrs(dtype, handle, transpose, n, columns, a, lda, pivots + 4 * n * i, b, ldb, host_status)


def getri_batched(dtype, handle, n, all_a, lda, pivots, all_c, ldc, statuses, count):
    for c in addresses(all_c, count):
        matrix(c, dtype, n, n, ldc)[...] = np.eye(n)
    getrs_batched(dtype, handle, 0, n, n, all_a, lda, pivots, all_c, ldc, statuses, count)


def install():
    routines = {
        "gemm": gemm,
        "gemmBatched": gemm_batched,
        "geam": geam,
        "trsm": trsm,
        "trsmBatched": trsm_batched,
        "getrfBatched": getrf_batched,
        "getrsBatched": getrs_batched,
        "getriBatched": getri_batched,
    }
    members = {
        "create": lambda: 1,
        "destroy": lambda handle: None,
        "getVersion": lambda handle: 120901,
        "gemmEx": as_launch("gemm", gemm_ex),
        "gemmStridedBatchedEx": as_launch("gemmBatched", gemm_strided_batched_ex),
    }
    provide_module("cupy_backends.cuda.libs.cublas", CONSTANTS | members | in_both_precisions(routines))
