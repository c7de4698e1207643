"""The polyharmonic kernel."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends import Array, backend_of, home_of

#: Added to squared distances so that their logarithms are finite. It is far below rounding error.
TINY = 1e-30
#: Added to squared distances in second derivatives, which would be infinite on a constellation's points.
SOFTENING = 1e-12


@dataclass(frozen=True)
class Kernel:
    """φ(m) = m (ln m − b) + c, of the squared distance m. The defaults are the paper's."""

    b: float = 10.0
    c: float = 1000.0

    def __post_init__(self) -> None:
        for name in ("b", "c"):
            if not math.isfinite(getattr(self, name)):
                raise ValueError(f"The kernel's {name} is {getattr(self, name)}: give a finite number.")
            object.__setattr__(self, name, float(getattr(self, name)))

    def __call__(self, squared_distance: Any) -> Array:
        """φ of each element."""
        if backend_of(squared_distance) is None:
            squared_distance = np.asarray(squared_distance, dtype=np.float64)
        backend = home_of(squared_distance)
        with backend.scope():
            squared_distance = backend.xp.abs(squared_distance) + TINY
            kernel = backend.xp.log(squared_distance)
            kernel -= self.b
            kernel *= squared_distance
            kernel += self.c  # (4)
        return kernel
