"""NumPy for fused functions, with two functions that it computes one element at a time on most processors.

Both are written here with `log` and `exp`, which are two to four times faster there.
"""

from types import SimpleNamespace

import numpy as np
from numpy.lib.introspect import opt_func_info

# On fewer elements, the further calls cost more than they save.
_FEWEST_ELEMENTS = 1024


def _log1p(x: np.ndarray) -> np.ndarray:
    """For finite x above −1. What rounding took from 1 + x is put back, so small values keep their precision."""
    if x.size < _FEWEST_ELEMENTS or x.dtype != np.float32:
        return np.log1p(x)
    rounded = x + 1.0
    lost = rounded - 1.0
    lost -= x
    lost /= rounded
    result = np.log(rounded, out=rounded)
    result -= lost
    return result


def _tanh(x: np.ndarray) -> np.ndarray:
    """Its error is that of rounding 1, also near 0."""
    if x.size < _FEWEST_ELEMENTS or x.dtype != np.float64:
        return np.tanh(x)
    result = np.clip(x, -20.0, 20.0)  # it is ±1 beyond, where exp would be slow
    result *= 2.0
    np.exp(result, out=result)
    result += 1.0
    np.divide(2.0, result, out=result)
    return np.subtract(1.0, result, out=result)


def _has_vector_routines() -> bool:
    """NumPy has them for AVX-512."""
    targets = opt_func_info("^log1p$", "float32").get("log1p", {})
    return any(not target["current"].startswith("baseline") for target in targets.values())


namespace = np if _has_vector_routines() else SimpleNamespace(**vars(np) | {"log1p": _log1p, "tanh": _tanh})
