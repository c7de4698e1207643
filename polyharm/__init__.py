"""The polyharmonic cascade: a deep stack of spline layers, trained by one linear solve per batch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .backends import Backend, available_backends, get_backend, register_backend, set_backend, use_backend
from .errors import BackendError, DivergenceError, FileFormatError, MemoryLimitError, TrainingError, TrainingInterrupted
from .model import Cascade, Joined, Kernel, Octahedron, Package, Points
from .storage import load, save
from .training import SGD, Checkpoint, GaussNewton, Slopes, train
from .training.schedules import AdaptiveAlpha, RelativeAlpha

if TYPE_CHECKING:
    from .estimators import CascadeClassifier, CascadeRegressor, PolyharmonicSpline
    from .export import export_onnx
    from .next_runs import suggest

__version__ = "0.4.0"

__all__ = [
    "SGD",
    "AdaptiveAlpha",
    "Backend",
    "BackendError",
    "Cascade",
    "CascadeClassifier",
    "CascadeRegressor",
    "Checkpoint",
    "DivergenceError",
    "FileFormatError",
    "GaussNewton",
    "Joined",
    "Kernel",
    "MemoryLimitError",
    "Octahedron",
    "Package",
    "Points",
    "PolyharmonicSpline",
    "RelativeAlpha",
    "Slopes",
    "TrainingError",
    "TrainingInterrupted",
    "available_backends",
    "export_onnx",
    "get_backend",
    "load",
    "register_backend",
    "save",
    "set_backend",
    "suggest",
    "train",
    "use_backend",
]


def __getattr__(name: str) -> Any:
    """Load scikit-learn, torch and Matplotlib only when something needs them."""
    if name in ("CascadeClassifier", "CascadeRegressor", "PolyharmonicSpline"):
        return getattr(import_module(".estimators", __name__), name)
    if name == "suggest":
        return import_module(".next_runs", __name__).suggest
    if name == "export_onnx":
        return import_module(".export", __name__).export_onnx
    if name in ("distributed", "estimators", "nn", "plot", "testing"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
