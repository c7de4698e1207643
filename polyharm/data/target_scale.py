"""The centre and spread of real targets, from streaming passes over all processes' rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..backends import Array, home_of
from .dataset import Dataset

_CLIPPING_ROUNDS = 12


def target_scale(data: Dataset, *, robust: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's offset and scale, over the rows in use. If `robust`, outliers are clipped."""
    home, n_rows = home_of(data.y), data.total_rows()

    def mean(function: Callable[[Array], Array], centre: np.ndarray) -> np.ndarray:
        """The mean of a function of the targets less `centre`."""
        total, placed = np.zeros(data.y.shape[1]), home.asarray(centre, "float64")
        for piece in data.pieces(data.y):
            total += home.to_host(home.xp.sum(function(home.asarray(piece, "float64") - placed), axis=0))
        return data.total(total) / n_rows

    def clipped(errors: Array, power: int) -> Array:
        limit = home.asarray(2 * scale, "float64")
        return home.xp.minimum(home.xp.maximum(errors, -limit), limit) ** power

    offset = mean(lambda rows: rows, np.zeros(1))
    scale = mean(home.xp.square, offset) ** 0.5
    for _ in range(_CLIPPING_ROUNDS if robust else 0):
        offset = offset + mean(partial(clipped, power=1), offset)
        scale = mean(partial(clipped, power=2), offset) ** 0.5
    constant = scale <= 1e-14 * np.abs(offset)
    return offset, np.where(constant, np.maximum(np.abs(offset), 1), scale)
