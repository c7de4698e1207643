"""The centre and spread of real targets, from streaming passes over all processes' rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..backends import Array, home_of
from ..terms.output_map import OutputMap
from .dataset import Dataset

_CLIPPING_ROUNDS = 12


def scaled_to(data: Dataset, shape: OutputMap, *, robust: bool) -> OutputMap:
    """The map with the poles of `shape`, under which the known targets of the rows in use have mean 0 and spread 1.

    If `robust`, outliers are clipped.
    """
    sides = np.zeros(shape.n_outputs) if shape.warps is None else np.sign(shape.warps)
    poles = np.where(sides == 0, 0.0, shape.offset)
    unscaled = replace(shape, scale=np.ones_like(sides), offset=poles, warps=sides if sides.any() else None)
    centre, spread = _centre_and_spread(data, unscaled, robust)
    if unscaled.warps is None:
        return replace(unscaled, scale=spread, offset=centre)
    offset = np.where(sides == 0, centre, poles)
    return replace(unscaled, scale=spread * np.exp(sides * centre), offset=offset, warps=sides * spread)


def _centre_and_spread(data: Dataset, unscaled: OutputMap, robust: bool) -> tuple[np.ndarray, np.ndarray]:
    home, xp = home_of(data.y), home_of(data.y).xp

    def mean(function: Callable[[Array], Array], centre: np.ndarray) -> np.ndarray:
        """The mean of a function of the known targets less `centre`."""
        sums, placed = np.zeros((2, data.y.shape[1])), home.asarray(centre, "float64")
        for piece in data.pieces(data.y):
            values = function(unscaled.standardised(piece, home) - placed)
            is_known = ~xp.isnan(values)
            sums[0] += home.to_host(xp.sum(xp.where(is_known, values, xp.zeros_like(placed)), axis=0))
            sums[1] += home.to_host(xp.count_nonzero(is_known, axis=0))
        total, count = data.total(sums)
        return total / np.maximum(count, 1)

    def clipped(errors: Array, power: int) -> Array:
        limit = home.asarray(2 * spread, "float64")
        return xp.minimum(xp.maximum(errors, -limit), limit) ** power

    with home.scope():
        centre = mean(lambda rows: rows, np.zeros(1))
        spread = mean(xp.square, centre) ** 0.5
        for _ in range(_CLIPPING_ROUNDS if robust else 0):
            centre = centre + mean(partial(clipped, power=1), centre)
            spread = mean(partial(clipped, power=2), centre) ** 0.5
    is_constant = spread <= 1e-14 * np.abs(centre)
    return centre, np.where(is_constant, np.maximum(np.abs(centre), 1), spread)
