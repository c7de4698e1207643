"""cuSOLVER, on column-major matrices. The arguments are in the order of NVIDIA's reference.

As on a GPU, a failure raises nothing: it sets a status, and leaves whatever had been computed.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from .libraries import DTYPE_OF_CODE, as_launch, in_both_precisions, provide_module
from .memory import addresses, matrix, vector, view


def _lapack(name, dtype):
    return get_lapack_funcs(name, dtype=dtype)


def _report(status, code):
    view(status, np.int32, ())[...] = code


def potrf(dtype, _handle, upper, n, a, lda, _work, _work_size, status):
    factor = matrix(a, dtype, n, n, lda)
    factor[...], code = _lapack("potrf", dtype)(factor, lower=not upper, clean=False)
    _report(status, code)


def potrf_batched(dtype, handle, upper, n, all_a, lda, statuses, count):
    for i, a in enumerate(addresses(all_a, count)):
        potrf(dtype, handle, upper, n, a, lda, None, 0, statuses + 4 * i)


def potrs(dtype, _handle, upper, n, columns, a, lda, b, ldb, status):
    right = matrix(b, dtype, n, columns, ldb)
    right[...], code = _lapack("potrs", dtype)(matrix(a, dtype, n, n, lda), right, lower=not upper)
    _report(status, code)


def potrs_batched(dtype, handle, upper, n, columns, all_a, lda, all_b, ldb, status, count):
    if columns != 1:
        raise ValueError("cuSOLVER's potrsBatched takes one right side.")
    for a, b in zip(addresses(all_a, count), addresses(all_b, count), strict=True):
        potrs(dtype, handle, upper, n, columns, a, lda, b, ldb, status)


def getrf(dtype, _handle, m, n, a, lda, _work, pivots, status):
    factors = matrix(a, dtype, m, n, lda)
    factors[...], order, code = _lapack("getrf", dtype)(factors)
    vector(pivots, np.int32, min(m, n))[...] = order + 1  # SciPy counts from 0
    _report(status, code)


def getrs(dtype, _handle, transpose, n, columns, a, lda, pivots, b, ldb, status):
    right, order = matrix(b, dtype, n, columns, ldb), vector(pivots, np.int32, n) - 1
    right[...], code = _lapack("getrs", dtype)(matrix(a, dtype, n, n, lda), order, right, trans=transpose)
    _report(status, code)


def geqrf(dtype, _handle, m, n, a, lda, tau, _work, _work_size, status):
    factors = matrix(a, dtype, m, n, lda)
    factors[...], vector(tau, dtype, min(m, n))[...], _, code = _lapack("geqrf", dtype)(factors)
    _report(status, code)


def orgqr(dtype, _handle, m, n, k, a, lda, tau, _work, _work_size, status):
    q = matrix(a, dtype, m, n, lda)
    q[...], _, code = _lapack("orgqr", dtype)(q, vector(tau, dtype, k))
    _report(status, code)


def gesvd(dtype, _handle, job_u, job_vt, m, n, a, lda, values, u, ldu, vt, ldvt, _work, _size, _real_work, status):
    # A job is "A" for all vectors, "N" for none, and "S" or "O" for the leading ones.
    # For "O", CuPy passes A's own address as the place for them.
    left, singular, right, code = _lapack("gesvd", dtype)(matrix(a, dtype, m, n, lda), full_matrices=chr(job_u) == "A")
    vector(values, dtype, n)[...] = singular
    if chr(job_u) != "N":
        matrix(u, dtype, *left.shape, ldu)[...] = left
    if chr(job_vt) != "N":
        matrix(vt, dtype, n, n, lda if chr(job_vt) == "O" else ldvt)[...] = right
    _report(status, code)


def xsyevd(_handle, _parameters, _job, upper, n, code, a, lda, _values_code, values, *workspaces_and_status):
    dtype = DTYPE_OF_CODE[code]
    vectors = matrix(a, dtype, n, n, lda)
    vector(values, dtype, n)[...], vectors[...], failure = _lapack("syevd", dtype)(vectors, lower=not upper)
    _report(workspaces_and_status[-1], failure)


def install():
    routines = in_both_precisions(
        {
            "potrf": potrf,
            "potrfBatched": potrf_batched,
            "potrs": potrs,
            "potrsBatched": potrs_batched,
            "getrf": getrf,
            "getrs": getrs,
            "geqrf": geqrf,
            "orgqr": orgqr,
            "gesvd": gesvd,
        }
    )
    workspace_sizes = {f"{name}_bufferSize": lambda *arguments: 1 for name in routines}
    members = {
        "CUSOLVER_EIG_MODE_NOVECTOR": 0,
        "CUSOLVER_EIG_MODE_VECTOR": 1,
        "create": lambda: 1,
        "destroy": lambda handle: None,
        "createParams": lambda: 1,
        "destroyParams": lambda parameters: None,
        "xsyevd": as_launch("syevd", xsyevd),
        "xsyevd_bufferSize": lambda *arguments: (1, 1),
    }
    provide_module("cupy_backends.cuda.libs.cusolver", members | routines | workspace_sizes)
