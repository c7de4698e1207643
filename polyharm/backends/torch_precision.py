"""Holding torch's float32 products to full precision.

A program may let them round their inputs to TF32 or bfloat16. Our distances are differences of such products, and
would be lost in the rounding.
"""

from typing import Any, NamedTuple

import torch

from .override import Override

_FULL = ("none", "ieee")


class _Switches(NamedTuple):
    """torch has an old switch for all devices and a new one for each. It raises in places if they disagree."""

    old: str
    new: tuple[str, ...]

    @property
    def at_full_precision(self) -> bool:
        return all(precision in _FULL for precision in self.new)


def _new_switches() -> tuple[Any, ...]:
    return torch.backends.cuda.matmul, torch.backends.mkldnn.matmul


class _FullPrecision(Override):
    def read(self) -> _Switches:
        try:
            old = torch.get_float32_matmul_precision()
        except RuntimeError:  # the program uses the new switches, and has left the old one alone
            old = "highest"
        return _Switches(old, tuple(switch.fp32_precision for switch in _new_switches()))

    def apply(self, original: _Switches) -> None:
        if not original.at_full_precision:
            torch.set_float32_matmul_precision("highest")  # it sets the new switches too

    def restore(self, original: _Switches) -> bool:
        if original.at_full_precision:
            return True
        torch.set_float32_matmul_precision(original.old)
        for switch, precision in zip(_new_switches(), original.new, strict=True):
            switch.fp32_precision = "none"  # so that one which followed torch.backends.fp32_precision still does
            if switch.fp32_precision != precision:
                switch.fp32_precision = precision
        return True


full_precision = _FullPrecision()
