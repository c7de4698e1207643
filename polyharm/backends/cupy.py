"""CuPy, on one GPU and the caller's current stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import array_api_compat.cupy
import cupy
import cupyx
import numpy as np

from ..errors import BackendError
from .cholesky import Cholesky
from .cusolver import CuPyCholesky
from .generic import Array, Backend
from .gpu import GpuSizes


class CuPyBackend(GpuSizes, Backend):
    """CuPy works on the current device, not the array's, so every entry point enters ours."""

    def __init__(self, index: int) -> None:
        with cupy.cuda.Device(index):
            super().__init__(array_api_compat.cupy, name=f"cupy:{index}")

    def owns(self, x: Any) -> bool:
        return isinstance(x, cupy.ndarray) and x.device == self.device

    def asarray(self, x: Any, dtype: str, *, copy: bool = False) -> Array:
        with self.scope():
            if isinstance(x, cupy.ndarray):
                return x.astype(dtype, copy=copy)
            # CuPy stages host data in pinned memory and queues the copy.
            return cupy.asarray(np.asarray(x, dtype=dtype), blocking=False)

    def to_host(self, x: Array) -> np.ndarray:
        return cupy.asnumpy(x)

    @contextmanager
    def scope(self, *, own_threads: bool = False) -> Iterator[None]:
        # Checking cuSOLVER's status would synchronise. The residual shows a failure instead.
        with cupy.cuda.Device(self.device.id), cupyx.errstate(linalg="ignore"):
            yield

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _fused(function)

    def assign(self, target: Array, index: Any, value: Array) -> Array:
        target[index] = value
        return target

    def transposed(self, x: Array) -> Array:
        return cupy.ascontiguousarray(x.T)

    def add_product(self, total: Array, a: Array, b: Array) -> Array:
        return _add_product(a, b, total)

    def cholesky(self, matrices: Array, shift: Array, *, overwrite: bool = False) -> Cholesky:
        return CuPyCholesky(matrices.astype(matrices.dtype, order="C", copy=not overwrite), shift)


_add_product = cupy.ElementwiseKernel("T a, T b", "T total", "total += a * b", "polyharm_add_product")


@cache
def _fused(function: Callable[..., Any]) -> Callable[..., Any]:
    return cupy.fuse(kernel_name=f"polyharm{function.__name__}")(lambda *arrays: function(cupy, *arrays))


def create(index: str = "") -> Backend:
    """The backend called "cupy" or "cupy:`index`"."""
    try:
        devices = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise BackendError(f"CuPy finds no GPU ({error}). Check the driver, or use 'numpy'.") from error
    if index and not (index.isdecimal() and int(index) < devices):
        raise BackendError(f"CuPy sees {devices} GPUs, so it can't use 'cupy:{index}'. They count from 0.")
    return CuPyBackend(int(index) if index else cupy.cuda.runtime.getDevice())
