"""When two arrays count as equal."""

from typing import Any

import numpy as np

from ..backends.placement import on_host

#: The relative error allowed between two ways to compute the same thing, for each dtype.
TOLERANCE = {"float32": 2e-3, "float64": 1e-7}
# Second derivatives are unbounded at a constellation's points, which limits finite differences there.
DIFFERENCE_TOLERANCE = {"float32": 2e-3, "float64": 1e-4}


def widened(array: Any) -> np.ndarray:
    """An array of any backend in NumPy, as float64 or complex128."""
    array = np.asarray(on_host(array))
    return array.astype(np.complex128 if np.iscomplexobj(array) else np.float64)


def assert_close(actual: Any, expected: Any, tolerance: float, what: str = "The arrays", *, floor: float = 0.0) -> None:
    """Assert equal shapes, and ‖actual − expected‖ ≤ tolerance × max(‖expected‖, floor)."""
    actual, expected = widened(actual), widened(expected)
    if actual.shape != expected.shape:
        raise AssertionError(f"{what} have shapes {actual.shape} and {expected.shape}.")
    error, size = norm(actual - expected), max(norm(expected), floor)
    if not error <= tolerance * size:
        raise AssertionError(f"{what} differ by {error:.3g} in a norm of {size:.3g}; the tolerance is {tolerance:.3g}.")


def norm(array: np.ndarray) -> float:
    """The Frobenius norm."""
    return float(np.linalg.norm(array))
