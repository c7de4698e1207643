"""An array that has no values yet, and remembers how it was made."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

_REFLECTED = {"add", "sub", "mul", "truediv", "and_", "or_", "matmul"}
_BINARY = _REFLECTED | {"mod", "lt", "le", "gt", "ge", "eq", "ne"}
#: The operations that Python has operators for, by their names in `operator`.
OPERATORS = _BINARY | {"pow", "neg", "invert"}
_SMOOTH = {"asinh", "cos", "exp", "expm1", "hypot", "log", "log1p", "sqrt", "tanh"}
_PIECEWISE = {"abs", "astype", "floor", "isnan", "maximum", "minimum", "sign", "where"}
#: The operations that work on each element alone.
ELEMENTWISE = (OPERATORS - {"matmul"}) | _SMOOTH | _PIECEWISE
# The numbers of rows in a symbol's two samples.
_SAMPLE_ROWS = (2, 3)


class Symbol:
    """It holds two samples, with different numbers of rows, from which NumPy finds every shape and dtype.

    Attributes:
        operation: The name of what made it, or "argument".
        inputs: The symbols and NumPy arrays that it was made from.
        options: The operation's other arguments, by name.
        shape: With None for a length that depends on the number of rows.
    """

    __array_priority__ = 100  # so that NumPy's operators leave the work to ours
    device = "cpu"

    def __init__(self, operation: str, inputs: tuple, options: dict[str, Any], samples: list[np.ndarray]) -> None:
        self.operation, self.inputs, self.options, self.samples = operation, inputs, options, samples
        self.dtype, self.ndim = samples[0].dtype, samples[0].ndim
        lengths = zip(*(sample.shape for sample in samples), strict=True)
        self.shape = tuple(one if one == other else None for one, other in lengths)

    @classmethod
    def argument(cls, shape: tuple[int | None, ...], dtype: str) -> "Symbol":
        """A symbol for an argument, with None for its number of rows."""
        samples = [np.zeros([rows if length is None else length for length in shape], dtype) for rows in _SAMPLE_ROWS]
        return cls("argument", (), {}, samples)

    @property
    def mT(self) -> "Symbol":
        """With its last two axes swapped."""
        return call("permute_dims", self, axes=(*range(self.ndim - 2), self.ndim - 1, self.ndim - 2))

    def __getitem__(self, key: Any) -> "Symbol":
        return call("getitem", self, key=key)

    def __neg__(self) -> "Symbol":
        return call("neg", self)

    def __invert__(self) -> "Symbol":
        return call("invert", self)

    def __pow__(self, exponent: Any) -> "Symbol":
        is_square = isinstance(exponent, int) and exponent == 2
        return call("mul", self, self) if is_square else call("pow", self, exponent)

    def __bool__(self) -> NoReturn:
        raise TypeError("Traced code can't make a choice by its rows' values.")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("Traced code can't read its rows' values.")


def _add_operators() -> None:
    """A symbol has no operators that work in place, so Python falls back on these."""
    for name in _BINARY:
        setattr(Symbol, f"__{name.rstrip('_')}__", lambda self, other, name=name: call(name, self, other))
    for name in _REFLECTED:
        setattr(Symbol, f"__r{name.rstrip('_')}__", lambda self, other, name=name: call(name, other, self))


_add_operators()


def function_of(operation: str, options: dict[str, Any], xp: Any) -> Callable[..., Any]:
    """An operation in a namespace, as a function of its arrays alone."""
    if operation in OPERATORS and operation != "matmul":
        return getattr(operator, operation)
    if operation == "getitem":
        key = options["key"]
        return lambda x: x[key]
    if operation == "astype":
        dtype = getattr(xp, options["dtype"])
        return lambda x: xp.astype(x, dtype)
    if operation == "transposed":
        return lambda x: x.mT
    if operation == "held":
        return lambda x: x
    function = getattr(xp, operation)
    if operation in ("concat", "stack"):
        return lambda *arrays: function(arrays, **options)
    if operation in ("reshape", "permute_dims"):
        (lengths_or_axes,) = options.values()
        return lambda x: function(x, lengths_or_axes)
    return partial(function, **options) if options else function


def call(operation: str, *inputs: Any, **options: Any) -> Any:
    """An operation's result: a symbol if any input is one, and otherwise a NumPy array."""
    function = function_of(operation, options, np)
    if not any(isinstance(each, Symbol) for each in inputs):
        return function(*inputs)
    inputs = _without_scalars(inputs)
    samples = [
        np.asarray(function(*(each.samples[number] if isinstance(each, Symbol) else each for each in inputs)))
        for number in range(len(_SAMPLE_ROWS))
    ]
    return Symbol(operation, inputs, options, samples)


def _without_scalars(inputs: tuple) -> tuple:
    """Each number as an array with no axes, in the dtype that NumPy would give it beside the others."""
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in inputs))
    return tuple(each if isinstance(each, Symbol | np.ndarray) else np.asarray(each, dtype) for each in inputs)
