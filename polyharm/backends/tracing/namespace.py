"""The Array API on symbols and NumPy arrays."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .symbol import ELEMENTWISE, Symbol, call

_REDUCTIONS = {"all", "any", "argmax", "max", "mean", "min", "prod", "sum"}
# They take arrays by position, and all else by keyword.
_REGULAR = ELEMENTWISE | _REDUCTIONS | {"argsort", "take"}


class Namespace:
    """What is not defined here is NumPy's, which refuses a symbol."""

    __name__ = "tracing"

    def __getattr__(self, name: str) -> Any:
        return partial(call, name) if name in _REGULAR else getattr(np, name)

    def astype(self, x: Any, dtype: Any, *, copy: bool = True) -> Any:
        if isinstance(x, Symbol) and x.dtype == dtype:
            return x
        return call("astype", x, dtype=np.dtype(dtype).name)

    def concat(self, arrays: Sequence[Any], *, axis: int = 0) -> Any:
        if len(arrays) == 1 and isinstance(arrays[0], Symbol):
            return arrays[0]
        return call("concat", *arrays, axis=axis)

    def stack(self, arrays: Sequence[Any], *, axis: int = 0) -> Any:
        return call("stack", *arrays, axis=axis)

    def permute_dims(self, x: Any, axes: Sequence[int]) -> Any:
        return call("permute_dims", x, axes=tuple(axes))

    def reshape(self, x: Any, shape: Sequence[int | None], *, copy: bool | None = None) -> Any:
        if not isinstance(x, Symbol):
            return np.reshape(x, shape, copy=copy)
        if tuple(shape) == x.shape:
            return x
        lengths = [length for length in shape if length is not None]
        if -1 in lengths and None in shape:  # the unknown length is the array's own, so the others give the rest
            rest = math.prod(length or 1 for length in x.shape) // -math.prod(lengths)
            shape = [rest if length == -1 else length for length in shape]
        return call("reshape", x, shape=tuple(-1 if length is None else length for length in shape))

    def vecdot(self, a: Any, b: Any, *, axis: int = -1) -> Any:
        return call("sum", a * b, axis=axis)

    def zeros_like(self, x: Any) -> Any:
        return call("zeros_like", x)

    def ones_like(self, x: Any) -> Any:
        return call("ones_like", x)

    def full_like(self, x: Any, value: float) -> Any:
        return self.zeros_like(x) + value

    def broadcast_arrays(self, *arrays: Any) -> list[Any]:
        zeros = sum(self.zeros_like(array) for array in arrays)
        return [array + zeros for array in arrays]
