"""A batch's known slopes, as rows of their own."""

from typing import NamedTuple

import numpy as np

from ...backends import Array
from ...model import Cascade
from ..slopes import Slopes

#: h, in the central difference (f(x + h v) − f(x − h v)) / 2h. Its error is about h², and rounding adds 1e-16 / h.
HALF_STEP = 1e-4


class SlopeRows(NamedTuple):
    """One row for each of m pairs of an input row x and a direction v along which some slope is known.

    Attributes:
        ahead: x + h v, (m, n) in float64.
        behind: x − h v, likewise.
        targets: (m, s), with 0 for an unknown slope.
        weights: (m, s), with 0 for an unknown slope. They include the weight of the row x.
        owners: (m,) on the host, the number of the row x in the batch.
    """

    ahead: Array
    behind: Array
    targets: Array
    weights: Array
    owners: np.ndarray

    @classmethod
    def of(cls, cascade: Cascade, inputs: Array, row_weights: Array | None, slopes: Slopes) -> "SlopeRows | None":
        """The rows for checked X (r, n) and `slopes`, with weights (r, 1) on the backend. None if no slope is known."""
        backend, xp = cascade.backend, cascade.backend.xp
        values = backend.asarray(slopes.values, cascade.dtype)
        n_rows, n_outputs, n_directions = values.shape
        values = xp.reshape(xp.permute_dims(values, (0, 2, 1)), (n_rows * n_directions, n_outputs))
        pairs = np.flatnonzero(backend.to_host(xp.any(~xp.isnan(values), axis=1)))
        if len(pairs) == 0:
            return None
        rows = pairs // n_directions

        values = backend.take_rows(values, pairs)
        known = ~xp.isnan(values)
        weights = slopes.weight * xp.astype(known, values.dtype)
        if row_weights is not None:
            weights = weights * backend.take_rows(row_weights, rows)

        if slopes.directions is None:
            directions = xp.eye(n_directions, dtype=xp.float64, device=backend.device)
        else:
            directions = backend.asarray(slopes.directions, "float64")
        if directions.ndim == 2:
            directions = backend.take_rows(directions, pairs % n_directions)
        else:
            directions = backend.take_rows(xp.reshape(directions, (-1, inputs.shape[1])), pairs)
        centres = backend.take_rows(backend.asarray(inputs, "float64"), rows)
        shifts = HALF_STEP * directions
        targets = xp.where(known, values, xp.zeros_like(values))
        return cls(centres + shifts, centres - shifts, targets, weights, rows)
