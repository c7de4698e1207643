"""Rows' weights: their check, their scale, and the means that they weight."""

import math
from typing import Any

import numpy as np

from ...backends import Array, Backend, home_of
from ...backends.placement import admit
from ...model.input_rows import float_dtype
from ..processes import Processes

# A mean weight within this factor of 1 is used as it is.
_PLAIN_FACTOR = 16.0


def checked_weights(sample_weight: Any, n_rows: int, backend: Backend) -> Array | None:
    """`sample_weight`, checked to be (r,), finite and not negative."""
    if sample_weight is None:
        return None
    weights, _ = admit(sample_weight, backend, "sample_weight")
    if tuple(weights.shape) != (n_rows,):
        raise ValueError(f"sample_weight has shape {tuple(weights.shape)}: give ({n_rows},), one for each row.")
    source = home_of(weights)
    with source.scope():
        as_float = source.asarray(weights, float_dtype(weights))
        if not source.xp.all((as_float >= 0) & (as_float < math.inf)):
            raise ValueError("sample_weight has a negative, NaN or infinite entry: give weights of 0 or more.")
    return as_float


def weight_unit(weights: Array | None, processes: Processes) -> float:
    """What to divide checked weights (r,) by, for the mean of those above 0 to lie between 1/16 and 16.

    Sums then can't overflow, and a relative α still damps the step without stifling it.
    """
    if not all(processes.counts(weights is not None)):
        return 1.0
    home = home_of(weights)
    with home.scope():
        precise = home.asarray(weights, "float64")
        n_positive = sum(processes.counts(int(home.xp.count_nonzero(precise))))
        own_share = float(home.xp.sum(precise / max(n_positive, 1)))  # divided first, so that it can't overflow
    mean = float(processes.sum(np.array([own_share]))[0])
    if mean == 0:
        return 1.0
    return mean / min(max(mean, 1 / _PLAIN_FACTOR), _PLAIN_FACTOR)


def column_means(
    backend: Backend, processes: Processes, terms: Array, weights: Array | None, further_sums: Array | None = None
) -> np.ndarray:
    """The weighted mean of each column of `terms` (r, s) over all processes' rows, (s,) on the host.

    Args:
        weights: (r, 1), or None for ones.
        further_sums: (s,), added to the weighted sums before they are divided.
    """
    xp = backend.xp
    sums = xp.sum(terms if weights is None else terms * weights, axis=0)
    if further_sums is not None:
        sums = sums + further_sums
    if weights is None and processes.size == 1:
        return backend.to_host(sums).astype(np.float64) / terms.shape[0]
    if weights is None:
        weights = xp.ones_like(terms[:, :1])
    # One exchange and one copy to the host serve the sums and the weight.
    totals = backend.to_host(processes.sum(xp.concat([sums, xp.sum(weights, axis=0)]))).astype(np.float64)
    return totals[:-1] / (totals[-1] or 1.0)
