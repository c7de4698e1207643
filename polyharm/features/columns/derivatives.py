"""From derivatives by the matrix's columns to derivatives by the user's."""

import numpy as np

from ...backends import Array, Backend
from .columns import Columns


def by_own_columns(columns: Columns, derivatives: Array, backend: Backend) -> Array:
    """Cut the last axis from the matrix's width to the user's columns. `with_gaps` must follow."""
    if columns.is_plain:
        return derivatives
    return backend.take_columns(derivatives, np.maximum(columns.slope_columns, 0))


def with_gaps(columns: Columns, derivatives: Array, order: int, values: Array, backend: Backend) -> Array:
    """Put NaN in derivatives (r, ...) of some order wherever they are by a gap, or by a column that has none.

    The `values` are floats on the backend.
    """
    if order == 0:
        return derivatives
    xp = backend.xp
    lacking = xp.isnan(values) | backend.asarray(columns.slope_columns < 0, "bool")
    if order == 2:
        lacking = lacking[:, :, None] | lacking[:, None, :]
    if derivatives.ndim > lacking.ndim:
        lacking = lacking[:, None, ...]
    nan = xp.full((), xp.nan, dtype=derivatives.dtype, device=backend.device)
    return xp.where(lacking, nan, derivatives)
