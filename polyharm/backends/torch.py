"""torch, on the CPU and on CUDA."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import array_api_compat.torch
import numpy as np
import torch

from ..errors import BackendError
from .blas import single_threaded_host_blas
from .cholesky import Cholesky
from .generic import Array, Backend
from .gpu import GpuSizes, require_working
from .heap import keep_room
from .torch_compile import compiled
from .torch_precision import full_precision


class TorchBackend(Backend):
    """torch on the CPU, or on any device that has no backend of its own."""

    chunk_elements = 2**19
    tile_rows = 512
    call_cost = 5e5
    small_work = 330_000
    is_differentiated = True
    memory_errors = (MemoryError, torch.OutOfMemoryError)

    def __init__(self, device: torch.device) -> None:
        name = "torch" if device.type == "cpu" else f"torch:{device}"
        super().__init__(array_api_compat.torch, device, name)

    def owns(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and x.device == self.device

    def asarray(self, x: Any, dtype: str, *, copy: bool = False) -> Array:
        if not isinstance(x, torch.Tensor):
            # A copy, because torch can't wrap read-only or reversed arrays.
            return self._upload(torch.from_numpy(np.array(x, dtype=dtype)))
        if x.requires_grad:
            x = x.detach()
        return x.to(self.device, getattr(torch, dtype), copy=copy)

    def _upload(self, host: torch.Tensor) -> torch.Tensor:
        return host.to(self.device)

    def to_host(self, x: Array) -> np.ndarray:
        if x.dtype == torch.bfloat16:  # which NumPy lacks
            x = x.float()
        return x.numpy(force=True)

    def wants_gradient(self, x: Array) -> bool:
        return x.requires_grad and torch.is_grad_enabled()

    def held(self, x: Array) -> Array:
        return x.detach()

    def scope(self, *, own_threads: bool = False) -> AbstractContextManager[Any]:
        # A graph can't hold a change to the process's settings.
        return nullcontext() if torch.compiler.is_compiling() else self._exact_scope(own_threads)

    @contextmanager
    def _exact_scope(self, own_threads: bool) -> Iterator[None]:
        if own_threads:
            self.make_room(math.inf)
        # Between torch's calls a fit uses SciPy, whose idle threads would spin against torch's.
        host_threads = single_threaded_host_blas() if own_threads and self.device.type == "cpu" else nullcontext()
        with full_precision.held(), self._without_autocast(), host_threads:
            yield

    def make_room(self, n_bytes: float) -> None:
        if self.device.type == "cpu":
            keep_room(n_bytes)

    def _without_autocast(self) -> AbstractContextManager[Any]:
        kind = self.device.type
        if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
            return torch.autocast(kind, enabled=False)
        return nullcontext()

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(function, torch)  # spares the wrappers of array-api-compat

    def product(self, matrices: Array, x: Array) -> Array:
        if x.ndim == 2:
            column_major = x.stride(0) == 1 and x.shape[1] > 1
            few_rows = matrices.shape[:-1].numel() <= 4
            if column_major and few_rows:
                return (x.T @ matrices.mT).mT  # MKL is several times slower the other way round
            return super().product(matrices, x)
        # matmul broadcasts in several calls, and copies x to multiply it by one matrix.
        if matrices.ndim == 2 or matrices.shape[0] < x.shape[0]:
            matrices = matrices.expand(x.shape[0], -1, -1)
        if matrices.shape[0] == x.shape[0]:
            return torch.bmm(matrices, x)
        return matrices @ x

    def assign(self, target: Array, index: Any, value: Array) -> Array:
        target[index] = value
        return target

    def bits(self, x: Array) -> Array:
        return x.view(torch.int64)

    def column_sums(self, x: Array) -> Array:
        return x.sum(-2, keepdim=True)

    def sums_by_bin(self, values: Array, bins: Array, n_bins: int) -> Array:
        if self.device.type != "cpu":
            return super().sums_by_bin(values, bins, n_bins)
        repeated = values[..., None].expand(-1, *bins.shape).flatten(1)
        return values.new_zeros((len(values), n_bins)).scatter_add_(1, bins.flatten().expand_as(repeated), repeated)

    def add_product(self, total: Array, a: Array, b: Array) -> Array:
        return total.addcmul_(a, b)

    def cholesky(self, matrices: Array, shift: Array, *, overwrite: bool = False) -> Cholesky:
        shifted = matrices if overwrite else matrices.clone()
        torch.linalg.diagonal(shifted).add_(shift[:, 0])
        return TorchCholesky(shifted)


class TorchCholesky(Cholesky):
    """Keeps the lower factors. Neither factorising nor solving synchronises."""

    def __init__(self, matrices: torch.Tensor) -> None:
        lower, statuses = torch.linalg.cholesky_ex(matrices.mT)
        torch.linalg.diagonal(lower).masked_fill_(statuses[:, None] != 0, torch.nan)
        super().__init__(array_api_compat.torch, lower)

    def __call__(self, right: torch.Tensor) -> torch.Tensor:
        half = torch.linalg.solve_triangular(self.matrices, right, upper=False)
        return torch.linalg.solve_triangular(self.matrices.mT, half, upper=True)

    def energies(self, right: torch.Tensor) -> torch.Tensor:
        return torch.linalg.solve_triangular(self.matrices, right, upper=False).square().sum(dim=1)

    def factor_diagonals(self) -> torch.Tensor:
        return torch.linalg.diagonal(self.matrices)

    def inverse(self) -> torch.Tensor:
        return torch.cholesky_inverse(self.matrices)


class TorchCudaBackend(GpuSizes, TorchBackend):
    """torch on one GPU, on the caller's current stream."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.fit_into(torch.cuda.get_device_properties(device).total_memory)

    def _upload(self, host: torch.Tensor) -> torch.Tensor:
        # From pinned memory the copy is queued, and the host goes on to prepare the next batch.
        return host.pin_memory().to(self.device, non_blocking=True)

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return compiled(function)


@cache
def _on_gpu(index: int) -> Backend:
    backend = TorchCudaBackend(torch.device("cuda", index))
    require_working(backend, "Install a build of torch that supports this GPU and its driver.")
    return backend


def create(device_name: str = "cpu") -> Backend:
    """The backend called "torch" or "torch:`device_name`"."""
    try:
        device = torch.device(device_name)
    except RuntimeError as error:
        raise BackendError(f"torch has no device {device_name!r}: use 'torch' or 'torch:cuda:0'.") from error
    if device.type != "cuda":
        return TorchBackend(device)
    if (device.index or 0) >= torch.cuda.device_count():
        raise BackendError(
            f"torch sees {torch.cuda.device_count()} CUDA devices, so it can't use {device_name!r}. "
            "Install a CUDA build of torch and check the driver, or use the backend 'torch'."
        )
    return _on_gpu(torch.cuda.current_device() if device.index is None else device.index)
