"""Array libraries, and what the Array API standard lacks. Nothing here knows about cascades."""

from .caching import cached_method
from .cholesky import Cholesky
from .generic import Array, Backend
from .pieces import ceil_div, spans
from .registry import available_backends, backend_of, get_backend, home_of, register_backend, set_backend, use_backend

__all__ = [
    "Array",
    "Backend",
    "Cholesky",
    "available_backends",
    "backend_of",
    "cached_method",
    "ceil_div",
    "get_backend",
    "home_of",
    "register_backend",
    "set_backend",
    "spans",
    "use_backend",
]
