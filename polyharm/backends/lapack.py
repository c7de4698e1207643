"""Cholesky's factorisation by SciPy's LAPACK, without the interpreter lock.

`scipy.linalg.lapack` holds that lock, so threads would factorise one at a time. The same routines are exported to
compiled code by `scipy.linalg.cython_lapack`, and ctypes gives the lock up while it calls them.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import blas, cython_lapack, lapack

from .cholesky import Cholesky

# SciPy may be built with 64-bit integers. Where the low bytes come first, one of those serves for 32 bits too.
_Integer = ctypes.c_int64 if sys.byteorder == "little" else ctypes.c_int

_name_of_capsule = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_in_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str, dtype: np.dtype) -> Callable[..., None]:
    capsule = cython_lapack.__pyx_capi__[{"float32": "s", "float64": "d"}[dtype.name] + name]
    return ctypes.CFUNCTYPE(None)(_address_in_capsule(capsule, _name_of_capsule(capsule)))


def _call(name: str, dtype: np.dtype, *arguments: bytes | int | np.ndarray) -> bool:
    """Call a routine on contiguous arrays, which it reads in Fortran order. Returns whether it succeeded."""

    def pointer(argument: bytes | int | np.ndarray) -> Any:
        if isinstance(argument, np.ndarray):
            return ctypes.c_void_p(argument.ctypes.data)
        return ctypes.byref(_Integer(argument)) if isinstance(argument, int) else argument

    status = _Integer()
    _routine(name, dtype)(*map(pointer, arguments), ctypes.byref(status))
    return status.value == 0


def _in_place(name: str, matrices: np.ndarray) -> None:
    """Apply a routine to the upper triangle of each C-contiguous matrix. One that it fails on becomes NaN."""
    order = matrices.shape[-1]
    for matrix in matrices:
        if not _call(name, matrix.dtype, b"L", order, matrix, order):
            matrix[...] = np.nan


class LapackCholesky(Cholesky):
    """Factorises symmetric matrices (c, n, n) + shift I. With `overwrite`, their memory may be used for it."""

    def __init__(self, matrices: np.ndarray, shift: np.ndarray, *, overwrite: bool) -> None:
        matrices = np.require(matrices, requirements=["C", "A", "W"]) if overwrite else matrices.copy(order="C")
        super().__init__(np, matrices)
        count, order, _ = matrices.shape
        diagonals = matrices.reshape(count, order * order)[:, :: order + 1]
        diagonals += shift[:, 0]
        _in_place("potrf", matrices)

    def __call__(self, right: np.ndarray) -> np.ndarray:
        is_single = self.matrices.dtype == np.float32
        potrs, trsv = (lapack.spotrs, blas.strsv) if is_single else (lapack.dpotrs, blas.dtrsv)
        solution = np.empty_like(right)
        for i, factor in enumerate(self.matrices.mT):
            if right.shape[-1] == 1:  # potrs would repack the factor, and take three times as long
                solution[i, :, 0] = trsv(factor, trsv(factor, right[i, :, 0], lower=True), lower=True, trans=1)
            else:
                solution[i], _ = potrs(factor, right[i], lower=True)
        return solution

    def energies(self, right: np.ndarray) -> np.ndarray:
        order, n_columns = self.matrices.shape[-1], right.shape[-1]
        if right.shape[:2] != self.matrices.shape[:2]:  # LAPACK would read past their end
            raise ValueError(f"Matrices of shape {self.matrices.shape} can't be solved for {right.shape}.")
        halves = np.array(right.mT, dtype=self.matrices.dtype, order="C")
        for factor, half in zip(self.matrices, halves, strict=True):
            _call("trtrs", factor.dtype, b"L", b"N", b"N", order, n_columns, factor, order, half, order)
        return np.vecdot(halves, halves)

    def factor_diagonals(self) -> np.ndarray:
        return np.linalg.diagonal(self.matrices)

    def inverse(self) -> np.ndarray:
        inverses = self.matrices.copy()
        _in_place("potri", inverses)
        below_diagonal = np.tri(inverses.shape[-1], k=-1, dtype=bool)
        for inverse in inverses:
            np.copyto(inverse, inverse.T, where=below_diagonal)
        return inverses
