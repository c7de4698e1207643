"""The user's columns, and how a table of them becomes a matrix of numbers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from ...backends import Array, Backend, backend_of
from ...backends.placement import admit, first_nonfinite


class Matrix(NamedTuple):
    """A user's X as numbers.

    Attributes:
        rows: (r, n), on the host or the backend, wherever the user has them.
        restore: Turns a result into the kind of array that was given.
    """

    rows: Array
    restore: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns that a model was fitted to.

    Attributes:
        count: Their number.
        names: Their names, if they had any.
    """

    count: int
    names: np.ndarray | None

    @classmethod
    def of(cls, X: Any, backend: Backend) -> tuple["Columns", Matrix]:
        """The columns of training data, and its matrix."""
        matrix, found = _as_matrix(X, backend), BaseEstimator()
        validate_data(found, _header(X, matrix), reset=True, skip_check_array=True)
        return cls(matrix.rows.shape[1], getattr(found, "feature_names_in_", None)), matrix

    def read(self, X: Any, backend: Backend, owner: str) -> Matrix:
        """The matrix of later data. Other columns get scikit-learn's errors and warnings, which name the `owner`."""
        matrix = _as_matrix(X, backend)
        # scikit-learn's check takes longer than predicting one row.
        if type(X) is not np.ndarray or self.names is not None or matrix.rows.shape[1] != self.count:
            validate_data(self._as_estimator(owner), _header(X, matrix), reset=False, skip_check_array=True)
        return matrix

    def _as_estimator(self, name: str) -> BaseEstimator:
        """These columns in the form that scikit-learn's check reads."""
        estimator = _estimator_class(name)()
        estimator.n_features_in_ = self.count
        if self.names is not None:
            estimator.feature_names_in_ = self.names
        return estimator

    def require_finite(self, rows: Array) -> None:
        """Raise, naming the column, if a matrix holds NaN or infinity."""
        where = first_nonfinite(rows)
        if where is None:
            return
        row, column = where
        name = column if self.names is None else self.names[column]
        raise ValueError(
            f"X has NaN or infinity in column {name!r}, row {row}. "
            "Fill missing values, with SimpleImputer for example, or drop those rows."
        )

    def record(self) -> dict[str, Any]:
        """The fields by name."""
        return {"count": self.count, "names": self.names}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Columns":
        """The inverse of `record`."""
        return cls(record["count"], record["names"])


@cache
def _estimator_class(name: str) -> Any:
    return type(name, (BaseEstimator,), {})


def _header(X: Any, matrix: Matrix) -> Any:
    """What scikit-learn needs to check the columns' names and number."""
    return X if hasattr(X, "columns") else np.empty((0, matrix.rows.shape[1]))


def _as_matrix(X: Any, backend: Backend) -> Matrix:
    if backend_of(X) is None and not _is_plain(X):
        _refuse_other_columns(X)
        X = check_array(X, dtype="numeric", ensure_all_finite=False, input_name="X")
    rows, restore = admit(X, backend, "X")
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(f"X has shape {tuple(rows.shape)}. Reshape your data to (rows, features), neither of them 0.")
    return Matrix(rows, restore)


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
