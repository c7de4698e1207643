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
from .gpu import GpuSizes, require_working
from .override import Override

_DEFAULT_PRECISION = 1  # CuPy's COMPUTE_TYPE_DEFAULT, which Python can't import


class _FullPrecision(Override):
    """CUPY_TF32=1 rounds the inputs of float32 products. Our distances are differences of such products."""

    def read(self) -> int:
        return cupy._core.get_compute_type(cupy.float32)

    def apply(self, original: int) -> None:
        cupy._core.set_compute_type(cupy.float32, _DEFAULT_PRECISION)

    def restore(self, original: int) -> bool:
        cupy._core.set_compute_type(cupy.float32, original)
        return True


_full_precision = _FullPrecision()


class CuPyBackend(GpuSizes, Backend):
    """CuPy works on the current device, not the array's, so every entry point enters ours."""

    fuses_programs = True

    def __init__(self, index: int) -> None:
        with cupy.cuda.Device(index):
            super().__init__(array_api_compat.cupy, name=f"cupy:{index}")
            _, capacity = cupy.cuda.runtime.memGetInfo()
            self.fit_into(min(capacity, cupy.get_default_memory_pool().get_limit() or capacity))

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
        with cupy.cuda.Device(self.device.id), cupyx.errstate(linalg="ignore"), _full_precision.held():
            yield

    def foreign_stream(self) -> int | None:
        return cupy.cuda.get_current_stream(self.device.id).ptr

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _fused(function)

    def assign(self, target: Array, index: Any, value: Array) -> Array:
        target[index] = value
        return target

    def transposed(self, x: Array) -> Array:
        return cupy.ascontiguousarray(x.T)

    def bits(self, x: Array) -> Array:
        return x.view(np.int64)

    def add_product(self, total: Array, a: Array, b: Array) -> Array:
        return _add_product(a, b, total)

    def cholesky(self, matrices: Array, shift: Array, *, overwrite: bool = False) -> Cholesky:
        return CuPyCholesky(matrices.astype(matrices.dtype, order="C", copy=not overwrite), shift)


_add_product = cupy.ElementwiseKernel("T a, T b", "T total", "total += a * b", "polyharm_add_product")


@cache
def _fused(function: Callable[..., Any]) -> Callable[..., Any]:
    def on_cupy(*arrays: Array) -> Any:
        return function(cupy, *arrays)

    return cupy.fuse(kernel_name=f"polyharm_{function.__name__.strip('_<>')}")(on_cupy)


@cache
def _on_gpu(index: int) -> Backend:
    backend = CuPyBackend(index)
    require_working(backend, 'CuPy\'s "ctk" extra installs the CUDA libraries: pip install "cupy-cuda12x[ctk]".')
    return backend


def create(index: str = "") -> Backend:
    """The backend called "cupy" or "cupy:`index`"."""
    try:
        devices = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise BackendError(f"CuPy finds no GPU ({error}). Check the driver, or use 'numpy'.") from error
    if not index:
        return _on_gpu(cupy.cuda.runtime.getDevice())
    if not index.isdecimal() or int(index) >= devices:
        raise BackendError(f"CuPy sees {devices} GPUs, so it can't use 'cupy:{index}'. They count from 0.")
    return _on_gpu(int(index))
