"""Opens a user's X, whichever library it comes from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils.validation import check_array

from ...backends import Array, Backend, backend_of, cached_method
from ...backends.cudf import out_of_cudf
from ...backends.placement import admit, on_host
from .cells import Cells, cells_of_vector
from .frames import Frame, PandasFrame, PolarsFrame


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
    """A user's X before its columns are interpreted. A column is read only when it is asked for.

    Attributes:
        shape: The numbers of rows, used or not, and of columns.
        restore: Turns a result into the kind of array that was given.
        array: X, if it is an array.
        frame: X, if it is a data frame. Beside an `array`, it only gives the names.
        used: A mask (r,) of the rows that count, or None for all. The others may hold anything.
    """

    shape: tuple[int, ...]
    restore: Callable[[Array], Array]
    array: Any = None
    frame: Any = None
    used: np.ndarray | None = None

    def __post_init__(self) -> None:
        if len(self.shape) != 2 or 0 in self.shape:
            raise ValueError(f"X has shape {self.shape}. Reshape your data to (rows, features), neither of them 0.")

    @property
    def n_rows(self) -> int:
        """The number of rows, used or not."""
        return self.shape[0]

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return self.shape[1]

    def using(self, used: np.ndarray | None) -> "Table":
        """This table, in which only the rows of a mask count."""
        return replace(self, used=used)

    @cached_property
    def numbers(self) -> Array | None:
        """(r, count), if every column has a numeric dtype."""
        if self.array is None:
            return self.frame.numbers()
        return None if _holds_objects(self.array) else self.array

    @cached_method
    def cells(self, position: int) -> Cells:
        """The used rows of one column."""
        rows = None if self.used is None else np.flatnonzero(self.used)
        if self.array is None:
            return self.frame.cells(position, rows)
        name = position if self.frame is None else self.frame.names[position]
        return cells_of_vector(name, self._on_host[slice(None) if rows is None else rows, position])

    @cached_property
    def _on_host(self) -> np.ndarray:
        return on_host(self.array)

    @property
    def all_cells(self) -> list[Cells]:
        """The `cells` of every column, or none if there are only `numbers`."""
        return [self.cells(position) for position in range(self.n_columns)] if self.numbers is None else []


def open_table(X: Any, backend: Backend) -> Table:
    """X as a table. An array of numbers is neither moved nor copied."""
    if isinstance(X, Table):
        return X
    if isinstance(X, np.ndarray | list | tuple):
        return _of_array(X, backend)
    if isinstance(X, nw.DataFrame):
        X = X.to_native()
    if nw.dependencies.is_pandas_dataframe(X):
        return Table(X.shape, backend.to_host, frame=PandasFrame(X))
    if nw.dependencies.is_polars_dataframe(X):
        return Table(X.shape, backend.to_host, frame=PolarsFrame(X))
    if backend_of(X) is not None:
        return _of_numbers(X, backend)
    if nw.dependencies.is_cudf_dataframe(X):
        table = open_table(out_of_cudf(X, backend), backend)
        return replace(table, frame=table.frame or PandasFrame(X.head(0).to_pandas()))
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.table(X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame, which has no rows yet: call its collect().")
    if not isinstance(frame, nw.DataFrame):
        return _of_array(X, backend)
    return Table(frame.shape, backend.to_host, frame=Frame(X))


def _of_array(X: Any, backend: Backend) -> Table:
    if isinstance(X, np.ndarray | list | tuple):
        array = np.asarray(X)
        if array.ndim == 2 and array.size and _holds_objects(array):
            # NumPy turns a list's numbers into text if there is any text beside them.
            array = array if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
            return Table(array.shape, backend.to_host, array)
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
            return _of_numbers(X, backend)  # it needs none of scikit-learn's slower checks
    return _of_numbers(check_array(X, dtype="numeric", ensure_all_finite=False, input_name="X"), backend)


def _holds_objects(array: Array) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in "OUSTMm"


def _of_numbers(array: Any, backend: Backend) -> Table:
    rows, restore = admit(array, backend, "X")
    return Table(tuple(rows.shape), restore, rows)
