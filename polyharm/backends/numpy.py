"""NumPy, with SciPy's LAPACK, and threads over cache-sized pieces of work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np

from . import elementary
from .blas import single_threaded_blas
from .cholesky import Cholesky
from .generic import Array, Backend, Item, Result
from .heap import keep_room
from .lapack import LapackCholesky
from .threads import parallel_map


@contextmanager
def _quiet_and_single_threaded() -> Iterator[None]:
    keep_room()
    with np.errstate(all="ignore"), single_threaded_blas():
        yield


class NumPyBackend(Backend):
    """The default backend."""

    chunk_elements = 2**18
    tile_rows = 256
    call_cost = 1e5
    small_work = 130_000
    least_parallel_cost = 3e5  # shorter calls spend longer handing over the interpreter lock

    def __init__(self) -> None:
        super().__init__(np)

    def owns(self, x: Any) -> bool:
        return isinstance(x, np.ndarray)

    def asarray(self, x: Any, dtype: str, *, copy: bool = False) -> Array:
        return np.array(x, dtype=dtype) if copy else np.asarray(x, dtype=dtype)

    def to_host(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def scope(self, *, own_threads: bool = False) -> AbstractContextManager[Any]:
        # Overflow is reported by our own checks, which can name the row, so NumPy's warnings are off.
        return _quiet_and_single_threaded() if own_threads else np.errstate(all="ignore")

    def make_room(self, n_bytes: float) -> None:
        keep_room(n_bytes)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], *, cost: float) -> list[Result]:
        if len(items) == 1 or cost < self.least_parallel_cost:
            return [function(item) for item in items]
        return parallel_map(function, items)

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(function, elementary.namespace)

    def assign(self, target: Array, index: Any, value: Array) -> Array:
        target[index] = value
        return target

    def take_rows(self, x: Array, rows: np.ndarray) -> Array:
        # take is the faster, but would first copy all of an array that is not C-contiguous.
        return np.asarray(x.take(rows, axis=0) if x.flags.c_contiguous else x[rows])

    def take_columns(self, x: Array, columns: np.ndarray) -> Array:
        return x.take(columns, axis=-1) if x.flags.c_contiguous else x[..., columns]

    def transposed(self, x: Array) -> Array:
        # NumPy's loops are slow along a short contiguous axis.
        return np.ascontiguousarray(x.T) if x.shape[1] < 128 else x.T

    def bits(self, x: Array) -> Array:
        return x.view(np.int64)

    def all_finite(self, x: Array) -> bool:
        return np.count_nonzero(np.isfinite(x)) == x.size  # on a few numbers, several times faster than np.all

    def column_sums(self, x: Array) -> Array:
        return np.add.reduce(x, axis=-2, keepdims=True)

    def column_dots(self, a: Array, b: Array) -> Array:
        return np.einsum("...nr,...nr->...r", a, b)[..., None, :]

    def sums_by_bin(self, values: Array, bins: Array, n_bins: int) -> Array:
        return np.stack([np.bincount(bins.ravel(), np.repeat(one, bins.shape[1]), n_bins) for one in values])

    def product(self, matrices: Array, x: Array) -> Array:
        if x.ndim == 3 or matrices.ndim == 2:
            return matrices @ x
        # gemm repacks all of x, which costs more than a few gemv passes over it.
        if x.size > 2**17 and matrices.shape[0] * matrices.shape[1] <= 4:
            return (matrices[:, :, None, :] @ x)[:, :, 0, :]
        if x.size > 2**16 and x.flags.f_contiguous and matrices.shape[0] * matrices.shape[1] <= 64:
            # OpenBLAS packs a thin product's operands twice as fast this way round.
            by_row = x.T @ matrices.reshape(-1, x.shape[0]).T
            return np.ascontiguousarray(by_row.T).reshape(*matrices.shape[:2], -1)
        return super().product(matrices, x)

    def inner(self, a: Array, b: Array) -> Array:
        # For aᵀa NumPy calls syrk and mirrors the result, which is slower than gemm unless a is tall.
        if a is b and a.shape[-2] < 200:
            b = b.copy(order="K")
        return a.mT @ b

    def cholesky(self, matrices: Array, shift: Array, *, overwrite: bool = False) -> Cholesky:
        return LapackCholesky(matrices, shift, overwrite=overwrite)
