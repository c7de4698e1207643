"""From derivatives by the matrix's columns to derivatives by the user's."""

import numpy as np

from ...backends import Array, Backend, home_of
from .columns import Columns


def by_own_columns(columns: Columns, derivatives: Array, order: int, backend: Backend) -> Array:
    """Cut each of the last `order` axes from the matrix's width to the user's columns. `with_gaps` must follow."""
    for axis in range(derivatives.ndim - order, derivatives.ndim):
        carriers = backend.asarray(np.maximum(columns.slope_columns, 0), "int64")
        derivatives = backend.xp.take(derivatives, carriers, axis=axis)
    return derivatives


def with_gaps(columns: Columns, derivatives: Array, order: int, values: Array, backend: Backend) -> Array:
    """Put NaN in derivatives (r, ...) of some order wherever they are by a gap, or by a column that has none."""
    if order == 0:
        return derivatives
    xp, (n_rows, count) = backend.xp, values.shape
    home = home_of(values)
    gaps = home.xp.isnan(home.asarray(values, "float32"))
    lacking = backend.asarray(gaps, "bool") | backend.asarray(columns.slope_columns < 0, "bool")
    if order == 2:
        lacking = lacking[:, :, None] | lacking[:, None, :]
    between = (1,) * (derivatives.ndim - 1 - order)
    nan = xp.full((), xp.nan, dtype=derivatives.dtype, device=backend.device)
    return xp.where(xp.reshape(lacking, (n_rows, *between, *(count,) * order)), nan, derivatives)
