"""cuDF's frames and series, which refuse NumPy's conversions."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_cudf_dataframe, is_cudf_series

from .generic import Backend


def is_numeric_cudf(data: Any) -> bool:
    """Whether it is a frame or series of cuDF that holds only integers and floats."""
    return _is_cudf(data) and all(dtype.kind in "fiu" for dtype in _dtypes(data))


def out_of_cudf(data: Any, backend: Backend | None = None) -> Any:
    """cuDF's numbers as CuPy's, if that is the `backend`, and its other data as pandas'. All else stays as it is."""
    if not _is_cudf(data):
        return data
    if backend is None or not backend.name.startswith("cupy") or not is_numeric_cudf(data):
        return data.to_pandas()
    if is_cudf_series(data) and data.null_count == 0:  # whole numbers may be labels
        return data.to_cupy()
    # A null is not NaN in cuDF, and a column of integers can't be filled with NaN.
    are_single = all(dtype == np.float32 for dtype in _dtypes(data))
    return data.astype("float32" if are_single else "float64").to_cupy(na_value=np.nan)


def _is_cudf(data: Any) -> bool:
    return hasattr(data, "to_cupy") and (is_cudf_dataframe(data) or is_cudf_series(data))


def _dtypes(data: Any) -> list[Any]:
    return [data.dtype] if is_cudf_series(data) else list(data.dtypes)
