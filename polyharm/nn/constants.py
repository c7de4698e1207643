"""Tensors that are made once, and used in many passes."""

from collections.abc import Callable, Hashable
from typing import Any

import torch


class Constants:
    """A cache that outlives the mode that fills it. Its copies and pickles are empty."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Constants, ()

    def get[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` returned when `key` was first asked for."""
        if key not in self._values:
            with torch.inference_mode(False):  # a tensor that is made in that mode is no use outside it
                self._values[key] = make()
        return self._values[key]
