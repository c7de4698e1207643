"""Which backends exist, and which one is chosen."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from typing import Any

import array_api_compat
import numpy as np

from ..errors import BackendError
from .generic import Backend
from .numpy import NumPyBackend

Factory = Callable[..., Backend]


def _optional(library: str, cure: str) -> Factory:
    def create(*device: str) -> Backend:
        try:
            module = import_module(f".{library}", __package__)
        except ImportError as error:
            raise BackendError(f"The backend {library!r} can't be imported ({error}). {cure}") from error
        return module.create(*device)

    return create


def _numpy(*device: str) -> Backend:
    if device:
        raise BackendError(f"NumPy has no device {device[0]!r}: use the backend 'numpy'.")
    return _created["numpy"]


_factories: dict[str, Factory] = {
    "numpy": _numpy,
    "torch": _optional("torch", "Install it with `pip install torch`."),
    "cupy": _optional("cupy", 'Install it with `pip install "cupy-cuda12x[ctk]"`, or cupy-cuda13x for CUDA 13.'),
    "jax": _optional("jax", "Install it with `pip install jax`."),
}
_BUILT_IN = tuple(_factories)
_created: dict[str, Backend] = {"numpy": NumPyBackend()}
_chosen_here: ContextVar[Backend | None] = ContextVar("backend", default=None)


def _best_available() -> Backend:
    for name in ("cupy", "torch:cuda"):
        with suppress(BackendError):
            return _create(name)
    return _create("numpy")


def _create(name: str) -> Backend:
    if name in _created:
        return _created[name]
    if name == "auto":
        return _best_available()
    library, *device = name.split(":", 1)
    if library not in _factories:
        raise BackendError(
            f"There is no backend {name!r}. Choose one of {', '.join(map(repr, _factories))} or 'auto', "
            "or add yours with register_backend."
        )
    backend = _factories[library](*device)
    if name in ("cupy", "torch:cuda"):  # these follow the current device
        name = backend.name
    elif library not in _BUILT_IN:
        backend.name = name
    return _created.setdefault(name, backend)


def get_backend(backend: str | Backend | None = None) -> Backend:
    """Return the chosen backend, or the one named."""
    if backend is None:
        return _chosen_here.get() or _chosen
    if isinstance(backend, Backend):
        return backend
    if not isinstance(backend, str):
        raise TypeError(f"backend is {backend!r}: give a name such as 'numpy', or a Backend.")
    return _create(backend)


def set_backend(backend: str | Backend) -> None:
    """Choose the backend for new models, in the whole process.

    Args:
        backend: "numpy", "cupy", "cupy:1", "torch", "torch:cuda", "torch:cuda:1", "jax", a registered name,
            or "auto" for the first of CuPy, torch on CUDA and NumPy that works.
    """
    global _chosen
    _chosen = get_backend(backend)


@contextmanager
def use_backend(backend: str | Backend) -> Iterator[Backend]:
    """Choose the backend for new models inside a ``with`` block, in this thread or task only."""
    token = _chosen_here.set(get_backend(backend))
    try:
        yield get_backend()
    finally:
        _chosen_here.reset(token)


def register_backend(name: str, factory: Factory) -> None:
    """Make `name` a backend. `factory()` returns it; for "name:device" it is given "device"."""
    if name in (*_BUILT_IN, "auto") or ":" in name:
        raise ValueError(f"The name {name!r} is built in or holds a colon: choose another.")
    _factories[name] = factory
    for created in list(_created):
        library, _, _ = created.partition(":")
        if library == name:  # an earlier factory made it
            del _created[created]


def available_backends() -> list[str]:
    """Return the names that work on this machine. It imports each library to find out."""
    names = []
    for name in [*_factories, "torch:cuda"]:
        with suppress(BackendError, ImportError):
            _create(name)
            names.append(name)
    return names


def unpickled_backend(name: str) -> Backend:
    """The backend that a pickled model was on. If this machine lacks it, the chosen one, with a warning."""
    try:
        return _create(name)
    except BackendError as error:
        warnings.warn(f"A model from {name!r} opens on {get_backend().name!r}. {error}", stacklevel=2)
        return get_backend()


def home_of(x: Any) -> Backend:
    """The backend that can work on `x` where it lies. It is never None: for host data it is NumPy.

    Use it to compute with an array. To ask whether an array belongs to a device, use `backend_of`.
    """
    return backend_of(x) or _created["numpy"]


def backend_of(x: Any) -> Backend | None:
    """The backend that `x` is tied to, or None for host data (NumPy, pandas, lists), which any backend takes.

    Use it to choose a backend for an array. To compute with an array where it lies, use `home_of`.
    """
    if isinstance(x, np.ndarray | np.generic) or not array_api_compat.is_array_api_obj(x):
        return None
    if array_api_compat.is_torch_array(x):
        return _create("torch" if x.device.type == "cpu" else f"torch:{x.device}")
    if array_api_compat.is_cupy_array(x):
        return _create(f"cupy:{x.device.id}")
    if array_api_compat.is_jax_array(x):
        return _create("jax")
    for backend in list(_created.values()):
        if backend.owns(x):
            return backend
    return Backend(array_api_compat.array_namespace(x), array_api_compat.device(x))


Backend._from_pickled_name = unpickled_backend
_chosen = _create(os.environ.get("POLYHARM_BACKEND") or "numpy")
