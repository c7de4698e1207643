"""Opens a user's X, whichever library it comes from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils.validation import check_array

from ...backends import Array, Backend, backend_of, cached_property
from ...backends.placement import admit
from .cells import Cells, cells_of_series, cells_of_vector


class Matrix(NamedTuple):
    """A user's X, with one number for each cell.

    Attributes:
        rows: The values (r, count), on the host or the backend, wherever the user has them.
        restore: Turns a result into the kind of array that was given.
    """

    rows: Array
    restore: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Table:
    """A user's X before its columns are interpreted. It has either `numbers` or `series`.

    Attributes:
        numbers: (r, count), if every column has a numeric dtype.
        series: Otherwise, each column, as a narwhals series or a NumPy vector.
        restore: Turns a result into the kind of array that was given.
        frame: X, if it is a data frame.
        used: A mask (r,) of the rows that count, or None for all. The others may hold anything.
    """

    numbers: Array | None
    series: list[Any]
    restore: Callable[[Array], Array]
    frame: Any = None
    used: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows, used or not."""
        return len(self.series[0]) if self.numbers is None else self.numbers.shape[0]

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return len(self.series) if self.numbers is None else self.numbers.shape[1]

    def using(self, used: np.ndarray | None) -> "Table":
        """This table, in which only the rows of a mask count."""
        return replace(self, used=used)

    @cached_property
    def cells(self) -> list[Cells]:
        """The used rows of each of the `series`."""
        series = self.series
        if self.used is not None:
            series = [column[np.flatnonzero(self.used)] for column in series]
        if self.frame is None:
            return [cells_of_vector(*column) for column in enumerate(series)]
        return [cells_of_series(column) for column in series]


def open_table(X: Any, backend: Backend) -> Table:
    """X as a table. An array of numbers is neither moved nor copied."""
    if isinstance(X, Table):
        return X
    if _is_plain(X) or backend_of(X) is not None:
        return _of_numbers(X, backend)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame, which has no rows yet: call its collect().")
    if isinstance(frame, nw.DataFrame):
        return replace(_of_frame(frame, backend), frame=frame.to_native())
    if isinstance(X, np.ndarray | list | tuple):
        array = np.asarray(X)
        if array.ndim == 2 and array.size and array.dtype.kind in "OUSTMm":
            # NumPy turns a list's numbers into text if there is any text beside them.
            array = array if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
            return Table(None, list(array.T), backend.to_host)
    return _of_numbers(check_array(X, dtype="numeric", ensure_all_finite=False, input_name="X"), backend)


def _is_plain(array: Any) -> bool:
    """Whether it is a NumPy matrix of numbers, which needs none of scikit-learn's slower checks."""
    return isinstance(array, np.ndarray) and array.ndim == 2 and array.size > 0 and array.dtype.kind in "fiub"


def _of_numbers(array: Any, backend: Backend) -> Table:
    rows, restore = admit(array, backend, "X")
    _require_rows_and_columns(tuple(rows.shape))
    return Table(rows, [], restore)


def _of_frame(frame: Any, backend: Backend) -> Table:
    _require_rows_and_columns(frame.shape)
    if all(dtype.is_integer() or dtype.is_float() for dtype in frame.schema.dtypes()):
        return _of_numbers(frame.to_numpy(), backend)
    return Table(None, list(frame.iter_columns()), backend.to_host)


def _require_rows_and_columns(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"X has shape {shape}. Reshape your data to (rows, features), neither of them 0.")
