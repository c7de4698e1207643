"""ndonnx, whose arrays write an ONNX graph. It only runs programs, which have no factorisations left."""

from typing import Any

import ndonnx
import numpy as np
import spox.opset.ai.onnx.v21 as operators

from .generic import Array, Backend


class _Namespace:
    """ndonnx, with the functions that ONNX lacks, or that onnxruntime lacks in float64."""

    def __getattr__(self, name: str) -> Any:
        return getattr(ndonnx, name)

    def matmul(self, a: Array, b: Array) -> Array:
        """ndonnx's own puts each product in a branch for empty arrays, which is slow to write and stops compilers."""
        return ndonnx.asarray(operators.matmul(a.unwrap_spox(), b.unwrap_spox()))

    def expm1(self, x: Array) -> Array:
        return ndonnx.tanh(0.5 * x) * (ndonnx.exp(x) + 1.0)

    def log1p(self, x: Array) -> Array:
        rounded = 1.0 + x
        return ndonnx.log(rounded) - ((rounded - 1.0) - x) / rounded

    def hypot(self, x: Array, y: Array) -> Array:
        return ndonnx.sqrt(x * x + y * y)

    def asinh(self, x: Array) -> Array:
        square = x * x
        return ndonnx.sign(x) * self.log1p(ndonnx.abs(x) + square / (1.0 + ndonnx.sqrt(1.0 + square)))


class OnnxBackend(Backend):
    """Its constants become part of the graph."""

    def __init__(self) -> None:
        super().__init__(_Namespace(), name="onnx")

    def asarray(self, x: Any, dtype: str, *, copy: bool = False) -> Array:
        return ndonnx.asarray(np.asarray(x, dtype=dtype))
