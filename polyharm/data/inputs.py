"""Reads users' real targets and weights, leaving them where they lie."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ..backends import Array, Backend, backend_of, get_backend, home_of
from ..backends.cudf import is_numeric_cudf, out_of_cudf
from ..backends.placement import admit, first_nonfinite, host_array, on_host
from ..training.step.batch import checked_weights


def choose_backend(setting: str | Backend | None, X: Any) -> Backend:
    """A new estimator's backend: its setting, else where device input lies, else the chosen one."""
    return get_backend(setting or ("cupy" if is_numeric_cudf(X) else backend_of(X)))


def require_targets(estimator: Any, y: Any) -> None:
    """Raise if y was left out."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")


def read_real_targets(
    y: Any, n_rows: int, backend: Backend, used: np.ndarray | None = None, *, allow_nan: bool = False
) -> tuple[Array, bool]:
    """y as a matrix (r, s) whose `used` rows are finite, or NaN if that is allowed, and whether it was given flat."""
    y = out_of_cudf(y, backend)
    is_floats = isinstance(y, np.ndarray) and y.dtype.kind == "f" and y.size > 0
    if backend_of(y) is None and not is_floats:
        y = host_array(check_array(y, dtype="numeric", ensure_2d=False, ensure_all_finite=False, input_name="y"), "y")
    data, _ = admit(y, backend, "y")
    if data.ndim not in (1, 2) or data.shape[0] != n_rows:
        raise ValueError(f"y has shape {tuple(data.shape)}, and X has {n_rows} rows: give one row of y for each.")
    matrix = data[:, None] if data.ndim == 1 else data
    where = first_nonfinite(matrix, used, allow_nan=allow_nan)
    if where is not None and allow_nan:
        raise ValueError(f"y has infinity in row {where[0]}: give NaN for a value that is unknown.")
    if where is not None:
        raise ValueError(f"y has NaN or infinity in row {where[0]}: drop that row.")
    return matrix, data.ndim == 1


def unknown_targets(y: Any, n_rows: int, backend: Backend, used: np.ndarray | None) -> np.ndarray | None:
    """A mask (r, s) on the host of the NaN among the `used` rows' real targets, or None if there is none."""
    matrix, _ = read_real_targets(y, n_rows, backend, used, allow_nan=True)
    if first_nonfinite(matrix, used) is None:
        return None
    unknown = np.isnan(on_host(matrix))
    return unknown if used is None else unknown & used[:, None]


def require_some_values(y: Any, least: np.ndarray) -> None:
    """Raise, naming it, if an output is NaN in every row, so that its `least` value is infinite."""
    for output in np.flatnonzero(np.isinf(least))[:1].tolist():
        name = getattr(y, "column_names", getattr(y, "columns", range(len(least))))[output]
        raise ValueError(f"y has no values in column {name!r}, only NaN: leave that output out.")


def read_weights(sample_weight: Any, n_rows: int, backend: Backend) -> Array | None:
    """`sample_weight`, checked, as float64 (r,) where it lies."""
    weights = checked_weights(sample_weight, n_rows, backend)
    return None if weights is None else home_of(weights).asarray(weights, "float64")


def rows_with_weight(weights: Array | None) -> np.ndarray | None:
    """A mask (r,) on the host of the rows whose weight is above 0, or None if that is all of them."""
    if weights is None:
        return None
    used = on_host(weights > 0)
    if not used.any():
        raise ValueError("Every row's weight is zero: give at least one a positive weight.")
    return None if used.all() else used


def with_unused_replaced(labels: Array, used: np.ndarray | None) -> Array:
    """Labels (r,) in which each row that is not used has a used row's, so that its own is never looked at."""
    if used is None:
        return labels
    return home_of(labels).take_rows(labels, np.where(used, np.arange(len(used)), np.argmax(used)))


def relative_weights(sample_weight: Any, n_rows: int, backend: Backend) -> Array | None:
    """`read_weights`, divided by the largest so that no sum of them overflows."""
    weights = read_weights(sample_weight, n_rows, backend)
    if weights is None:
        return None
    with home_of(weights).scope():
        return weights / (float(home_of(weights).xp.max(weights)) or 1.0)
