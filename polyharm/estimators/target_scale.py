"""The centre and spread of real targets, from streaming passes over all processes' rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..backends import Array, Backend, home_of, spans
from ..training.processes import Processes

_CLIPPING_ROUNDS = 12


def target_scale(
    targets: Array, weights: Array | None, backend: Backend, processes: Processes, *, robust: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's offset and scale, over the rows that have weight. If `robust`, outliers are clipped."""
    home = home_of(targets) if weights is None or home_of(weights) == home_of(targets) else backend

    def mean(function: Callable[[Array], Array], centre: np.ndarray) -> np.ndarray:
        """The mean of a function of the targets less `centre`."""
        total, count, placed = np.zeros(targets.shape[1]), 0, home.asarray(centre, "float64")
        for span in spans(targets.shape[0], 2**20 // targets.shape[1] + 1):
            rows = home.asarray(targets[span, :], "float64")
            rows = rows if weights is None else rows[home.asarray(weights[span], "float64") > 0]
            total += home.to_host(home.xp.sum(function(rows - placed), axis=0))
            count += rows.shape[0]
        return np.sum(processes.gather(total), axis=0) / max(sum(processes.counts(count)), 1)

    def clipped(errors: Array, power: int) -> Array:
        limit = home.asarray(2 * scale, "float64")
        return home.xp.clip(errors, -limit, limit) ** power

    offset = mean(lambda rows: rows, np.zeros(1))
    scale = mean(home.xp.square, offset) ** 0.5
    for _ in range(_CLIPPING_ROUNDS if robust else 0):
        offset = offset + mean(partial(clipped, power=1), offset)
        scale = mean(partial(clipped, power=2), offset) ** 0.5
    constant = scale <= 1e-14 * np.abs(offset)
    return offset, np.where(constant, np.maximum(np.abs(offset), 1), scale)
