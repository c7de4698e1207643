"""Reads users' features and targets, leaving them where they lie."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from ..backends import Array, Backend, backend_of, get_backend
from ..backends.placement import admit, first_nonfinite, host_array


def choose_backend(setting: str | Backend | None, X: Any) -> Backend:
    """A new estimator's backend: its setting, else where device input lies, else the chosen one."""
    return get_backend(setting or backend_of(X))


def read_features(estimator: Any, X: Any, backend: Backend, *, reset: bool) -> tuple[Array, Callable[[Array], Array]]:
    """X as a matrix of numbers, with its columns recorded or checked, and `admit`'s function for results."""
    given = X
    if backend_of(X) is None and not _is_plain(X):
        _refuse_other_columns(X)
        X = check_array(X, dtype="numeric", ensure_all_finite=False, estimator=estimator, input_name="X")
    data, restore = admit(X, backend, "X")
    if data.ndim != 2 or 0 in data.shape:
        raise ValueError(f"X has shape {tuple(data.shape)}. Reshape your data to (rows, features), neither of them 0.")
    plain = type(given) is np.ndarray and not hasattr(estimator, "feature_names_in_")
    # scikit-learn's check takes longer than predicting one row.
    if reset or not plain or data.shape[1] != estimator.n_features_in_:
        columns = given if hasattr(given, "columns") else np.empty((0, data.shape[1]))
        validate_data(estimator, columns, reset=reset, skip_check_array=True)
    return data, restore


def _is_plain(array: Any) -> bool:
    """Whether it is a NumPy matrix of numbers, which needs none of scikit-learn's slower checks."""
    return isinstance(array, np.ndarray) and array.ndim == 2 and array.size > 0 and array.dtype.kind in "fiub"


def _refuse_other_columns(X: Any) -> None:
    """Name the first column that holds text, dates or the like, which scikit-learn's messages don't."""
    if hasattr(X, "iloc") and X.ndim == 2:
        for position, (name, dtype) in enumerate(X.dtypes.items()):
            if dtype.kind not in "fiubc":
                values = X.iloc[:, position].dropna()
                _refuse_text(name, values)
                if (other := next((value for value in values if not hasattr(value, "__float__")), None)) is not None:
                    raise ValueError(
                        f"Column {name!r} of X holds dates, durations or other objects, such as {other!r}. "
                        "Convert it to numbers, such as seconds, or drop it."
                    )
    elif isinstance(X, np.ndarray | list) and (array := np.asarray(X)).ndim == 2 and array.dtype.kind in "OUS":
        for position, values in enumerate(np.asarray(X, dtype=object).T):
            _refuse_text(position, values)


def _refuse_text(name: Any, values: Iterable[Any]) -> None:
    if (text := next((value for value in values if isinstance(value, str | bytes)), None)) is not None:
        raise ValueError(
            f"Column {name!r} of X holds text, such as {text!r}. Convert numbers with pandas.to_numeric, "
            "encode categories with OneHotEncoder, or drop the column."
        )


def require_finite_features(estimator: Any, data: Array) -> None:
    """Raise, naming the column, if X holds NaN or infinity."""
    if where := first_nonfinite(data):
        names = getattr(estimator, "feature_names_in_", range(data.shape[1]))
        raise ValueError(
            f"X has NaN or infinity in column {names[where[1]]!r}, row {where[0]}. "
            "Fill missing values, with SimpleImputer for example, or drop those rows."
        )


def require_targets(estimator: Any, y: Any) -> None:
    """Raise if y was left out."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")


def read_real_targets(y: Any, n_rows: int, backend: Backend) -> tuple[Array, bool]:
    """y as a finite matrix (r, s), and whether it was given flat."""
    if backend_of(y) is None and not (isinstance(y, np.ndarray) and y.dtype.kind == "f" and y.size):
        y = host_array(check_array(y, dtype="numeric", ensure_2d=False, ensure_all_finite=False, input_name="y"), "y")
    data, _ = admit(y, backend, "y")
    if data.ndim not in (1, 2) or data.shape[0] != n_rows:
        raise ValueError(f"y has shape {tuple(data.shape)}, and X has {n_rows} rows: give one row of y for each.")
    matrix = data[:, None] if data.ndim == 1 else data
    if where := first_nonfinite(matrix):
        raise ValueError(f"y has NaN or infinity in row {where[0]}: drop that row.")
    return matrix, data.ndim == 1
