"""Cholesky's factorisation by SciPy's LAPACK, without the interpreter lock.

`scipy.linalg.lapack` holds that lock, so threads would factorise one at a time. The same routines are exported to
compiled code by `scipy.linalg.cython_lapack`, and ctypes gives the lock up while it calls them.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_lapack, lapack

from .cholesky import Cholesky

_name_of_capsule = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Integer = ctypes.POINTER(ctypes.c_int)
# The triangle, the order, the matrix, its leading dimension, and the status.
_InPlaceRoutine = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _Integer, ctypes.c_void_p, _Integer, _Integer)


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = cython_lapack.__pyx_capi__[name]
    return _InPlaceRoutine(_address_in_capsule(capsule, _name_of_capsule(capsule)))


def _in_place(name: str, matrices: np.ndarray) -> None:
    """Apply a routine to the upper triangle of each C-contiguous matrix. One that it fails on becomes NaN."""
    routine = _routine({"float32": "s", "float64": "d"}[matrices.dtype.name] + name)
    order, status, first = ctypes.c_int(matrices.shape[-1]), ctypes.c_int(), matrices.ctypes.data
    for position in range(len(matrices)):
        # LAPACK reads in Fortran order, so this is its lower triangle.
        routine(b"L", order, first + position * matrices.strides[0], order, status)
        if status.value:
            matrices[position] = np.nan


class LapackCholesky(Cholesky):
    """Factorises symmetric matrices (c, n, n) + shift I. With `overwrite`, their memory may be used for it."""

    def __init__(self, matrices: np.ndarray, shift: np.ndarray, *, overwrite: bool) -> None:
        matrices = np.require(matrices, requirements="CAW") if overwrite else matrices.copy(order="C")
        super().__init__(np, matrices)
        count, order, _ = matrices.shape
        diagonals = matrices.reshape(count, order * order)[:, :: order + 1]
        diagonals += shift[:, 0]
        _in_place("potrf", matrices)

    def __call__(self, right: np.ndarray) -> np.ndarray:
        potrs = lapack.spotrs if self.matrices.dtype == np.float32 else lapack.dpotrs
        solution = np.empty_like(right)
        for i, factor in enumerate(self.matrices):
            solution[i], _ = potrs(factor.T, right[i], lower=True)
        return solution

    def factor_diagonals(self) -> np.ndarray:
        return np.linalg.diagonal(self.matrices)

    def inverse(self) -> np.ndarray:
        inverses = self.matrices.copy()
        _in_place("potri", inverses)
        below_diagonal = np.tri(inverses.shape[-1], k=-1, dtype=bool)
        for inverse in inverses:
            np.copyto(inverse, inverse.T, where=below_diagonal)
        return inverses
