"""Tensors that are made once, and used in many passes."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch

Value = TypeVar("Value")


class Constants:
    """A cache that outlives the mode that fills it. Its copies and pickles are empty."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Constants, ()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` returned when `key` was first asked for."""
        if key not in self._values:
            # A tensor that is made in inference mode, or inside torch.func, is of no use outside it.
            with torch.inference_mode(False), torch._C._DisableFuncTorch():
                self._values[key] = make()
        return self._values[key]
