"""JAX, on its default device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from ..errors import BackendError
from .generic import Array, Backend


class JaxBackend(Backend):
    """Outside `jax.jit` it is slow at first, since JAX compiles each operation for each new shape."""

    is_differentiated = True

    def __init__(self) -> None:
        # No array is made here: JAX's first one takes most of a GPU's memory, and `available_backends` only asks.
        self.xp, self.device, self.name = jax.numpy, None, "jax"

    def owns(self, x: Any) -> bool:
        return isinstance(x, jax.Array)

    def is_traced(self, x: Array) -> bool:
        return isinstance(x, jax.core.Tracer)

    def asarray(self, x: Any, dtype: str, *, copy: bool = False) -> Array:
        if dtype == "float64" and not jax.config.read("jax_enable_x64"):
            raise BackendError("This needs float64: turn it on with jax.config.update('jax_enable_x64', True).")
        if self.owns(x):
            return x.astype(dtype)  # it is immutable, so it needs no copy
        with jax.ensure_compile_time_eval():
            return jax.device_put(np.array(x, dtype=dtype))  # jax.numpy.asarray would compile for each shape

    def to_host(self, x: Array) -> np.ndarray:
        return np.array(x)  # a view would be read-only

    @contextmanager
    def scope(self, *, own_threads: bool = False) -> Iterator[None]:
        # What is made of constants must not become a tracer, since a cache may keep it. On a GPU, float32 products
        # would round their inputs, and our distances are differences of such products.
        with jax.ensure_compile_time_eval(), jax.default_matmul_precision("highest"):
            yield

    def held(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)


def create(device: str = "") -> Backend:
    """The backend called "jax"."""
    if device:
        raise BackendError(f"Use the backend 'jax', and choose the device {device!r} with JAX's own settings.")
    return JaxBackend()
