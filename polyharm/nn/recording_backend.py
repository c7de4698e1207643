"""A backend through which torch's derivatives flow."""

from functools import cache
from typing import Any

import torch

from ..backends import Array
from ..backends.torch import TorchBackend


class RecordingBackend(TorchBackend):
    """It doesn't detach tensors, so torch differentiates the simple maps that run on it, such as a scaling."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.name = f"recording {self.name}"

    def asarray(self, x: Any, dtype: str, *, copy: bool = False) -> Array:
        if isinstance(x, torch.Tensor):
            return x.to(getattr(torch, dtype), copy=copy)
        with torch.inference_mode(False):  # a map keeps what it uploads
            return super().asarray(x, dtype)


@cache
def recording_backend(device: torch.device) -> RecordingBackend:
    """The one for a device."""
    with torch.inference_mode(False):
        return RecordingBackend(device)
