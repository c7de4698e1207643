"""Routines that the wheel holds only in compiled form, replaced whole by NumPy's."""

import numpy as np

from .libraries import as_launch, provide_module
from .memory import device_view, view


def _seen_by_numpy(array):
    return device_view(array.data.ptr, array.dtype, array.shape, array.strides)


def _on_device(result):
    """A NumPy result as a CuPy array, as if it had been computed there: no upload is counted."""
    import cupy

    array = cupy.empty(result.shape, result.dtype)
    view(array.data.ptr, array.dtype, array.shape)[...] = result
    return array


def _through_numpy(name, function):
    """From a function of one NumPy array and options, the same function of a CuPy array."""

    def on_device(array, *options, **keywords):
        results = function(_seen_by_numpy(array), *options, **keywords)
        if isinstance(results, tuple):
            return tuple(_on_device(result) for result in results)
        return _on_device(results)

    return as_launch(name, on_device)


def _sort(dtype, data, _keys, shape, *_options):
    device_view(data, dtype, shape).sort()


def _argsort(dtype, order, data, _keys, shape, *_options):
    device_view(order, np.int64, shape)[...] = device_view(data, dtype, shape).argsort(kind="stable")


def _lexsort(dtype, order, keys, n_keys, length):
    device_view(order, np.int64, (length,))[...] = np.lexsort(device_view(keys, dtype, (n_keys, length)))


def _batched_eigh(matrices, triangle, with_vectors):
    return np.linalg.eigh(matrices, triangle) if with_vectors else np.linalg.eigvalsh(matrices, triangle)


def _batched_svd(matrices, full_matrices, with_vectors, _overwrite):
    if not with_vectors:
        return np.linalg.svd(matrices, compute_uv=False)
    left, values, right = np.linalg.svd(matrices, full_matrices)
    return left, values, right.mT  # cuSOLVER gives V, not its transpose


class _Generator:
    """The draws of `cupy.random.Generator` that the examples make."""

    def __init__(self, seed=None):
        self._host = np.random.default_rng(seed)

    def random(self, size, dtype=np.float64):
        return _on_device(self._host.random(size, dtype))

    def standard_normal(self, size, dtype=np.float64):
        return _on_device(self._host.standard_normal(size, dtype))


def install():
    import cupy

    cupy.cuda.thrust.sort = as_launch("sort", _sort)
    cupy.cuda.thrust.argsort = as_launch("argsort", _argsort)
    cupy.cuda.thrust.lexsort = as_launch("lexsort", _lexsort)
    cupy.fft.rfft = _through_numpy("rfft", np.fft.rfft)
    cupy.random.default_rng = _Generator

    svd = _through_numpy("gesvdBatched", _batched_svd)
    batched_solvers = {
        "check_availability": lambda routine: True,
        "syevj": _through_numpy("syevjBatched", _batched_eigh),
        "_gesvdj_batched": svd,
        "_gesvd_batched": lambda matrices, _dtype, *options: svd(matrices, *options),
        "_geqrf_orgqr_batched": _through_numpy("geqrfBatched", np.linalg.qr),
    }
    provide_module("cupyx.cusolver", batched_solvers)
