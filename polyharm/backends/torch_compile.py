"""Fusing elementwise functions with `torch.compile`, which may only ever make a call faster."""

import logging
from collections.abc import Callable, Hashable
from functools import cache
from types import FunctionType
from typing import Any

import torch

# Compiling takes seconds for each layout, which small batches would never repay.
_LEAST_ROWS = 256

_log = logging.getLogger("polyharm")


class CompiledFunction:
    """``function(torch, *tensors)``, compiled for large inputs. Once the compiler has failed, it runs as it is."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._kernels: dict[Hashable, Callable[..., Any]] = {}
        self._compiler_works = True

    def __call__(self, *tensors: torch.Tensor) -> Any:
        is_large = tensors[0].ndim > 0 and tensors[0].shape[-1] >= _LEAST_ROWS
        if not (is_large and self._compiler_works):
            return self._function(torch, *tensors)
        try:
            return self._kernel_for(tensors)(*tensors)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # no Triton, no C compiler, a cache that can't be written, ...
            reason = repr(error)
        results = self._function(torch, *tensors)  # if the inputs were at fault, this raises
        self._compiler_works = False
        _log.info("torch.compile failed, so %s runs unfused: %s", self._function.__name__, reason)
        return results

    def _kernel_for(self, tensors: tuple[torch.Tensor, ...]) -> Callable[..., Any]:
        layout = tuple(_layout(tensor) for tensor in tensors)
        if layout not in self._kernels:
            self._kernels[layout] = torch.compile(_with_own_code(self._function), dynamic=True)
        return self._kernels[layout]


def _layout(tensor: torch.Tensor) -> Hashable:
    """What makes the compiler start a new graph, where other sizes don't."""
    broadcast_axes = tuple(length == 1 for length in tensor.shape)
    return tensor.device, tensor.dtype, broadcast_axes, tensor.is_contiguous()


def _with_own_code(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` bound to torch, with a code object of its own: the compiler allows each only eight graphs."""

    def kernel(*tensors: torch.Tensor) -> Any:
        return function(torch, *tensors)

    return FunctionType(kernel.__code__.replace(), globals(), closure=kernel.__closure__)


@cache
def compiled(function: Callable[..., Any]) -> CompiledFunction:
    """The one `CompiledFunction` for `function`."""
    return CompiledFunction(function)
