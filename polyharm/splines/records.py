"""Splines from their records."""

from typing import Any

import numpy as np

from .._checks import count, one_of
from ..backends import Backend
from .exact import ExactSpline
from .kernels import kernel_named
from .samples import Samples
from .spline import Spline
from .tail import tail_size


class _Arrays:
    """Reads a record's arrays, and holds those that share a letter of their shapes to one size."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record = record
        self.sizes: dict[str, int] = {}

    def read(self, name: str, shape: str, dtype: type = np.float64) -> np.ndarray:
        array = self._record.get(name)
        if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(shape) or array.size == 0:
            raise ValueError(f"The spline's {name} must be a {np.dtype(dtype)} array with {len(shape)} axes.")
        expected = tuple(self.sizes.setdefault(letter, size) for letter, size in zip(shape, array.shape, strict=True))
        if array.shape != expected:
            raise ValueError(f"The spline's {name} has shape {array.shape}, where its other arrays need {expected}.")
        if not np.isfinite(array).all():
            raise ValueError(f"The spline's {name} has NaN or infinity.")
        return array


def spline_from(record: dict[str, Any], backend: Backend) -> Spline:
    """The inverse of `Spline.record`. It raises ValueError if the record is inconsistent."""
    one_of("The spline's kind", record.get("kind"), [ExactSpline.kind])
    kernel = kernel_named(record.get("kernel", ""))
    degree = count("The spline's degree", record.get("degree"), least=-1)
    if not isinstance(record.get("miss"), float):
        raise ValueError("The spline's miss must be a number.")
    arrays = _Arrays(record)
    samples = Samples(arrays.read("points", "kn"), arrays.read("values", "ks"), arrays.read("smoothing", "k"))
    arrays.sizes["q"] = tail_size(arrays.sizes["n"], degree)
    common = samples, arrays.read("metric", "n"), kernel, degree, record["miss"], backend
    return ExactSpline(*common, arrays.read("radial", "ks"), arrays.read("tail", "qs"))
