"""The columns that a model was fitted to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...backends import Array, Backend
from ...backends.placement import first_nonfinite
from .column import NUMBER, Column
from .encoding import EncodedRows, Encoding
from .names import names_of, require_same_columns
from .table import Matrix, Table, open_table


@dataclass(frozen=True, eq=False)
class Columns:
    """Reads a user's table into values (r, count), and encodes those as the matrix (r, width).

    Attributes:
        count: The number of the user's columns.
        names: Their names, if they had any.
        kinds: The columns that are not plain numbers, by position.
        encoding: From the values to the matrix. Without one, only complete numbers are taken, and used as they are.
    """

    count: int
    names: np.ndarray | None
    kinds: dict[int, Column] = field(default_factory=dict)
    encoding: Encoding | None = None

    @classmethod
    def of(cls, X: Any, backend: Backend) -> tuple["Columns", Matrix]:
        """The columns of training data that may hold only numbers, and its matrix. `learn_columns` takes any table."""
        table = open_table(X, backend)
        _refuse_all_but_numbers(table)
        columns = cls(table.n_columns, names_of(table))
        return columns, Matrix(columns.values_of(table), table.restore)

    @property
    def width(self) -> int:
        """The number of the matrix's columns."""
        return self.count if self.encoding is None else self.encoding.width

    @cached_property
    def is_plain(self) -> bool:
        """Whether the matrix is just the user's columns, all numbers, with any new gap filled."""
        return not self.kinds and self.width == self.count

    @property
    def owners(self) -> np.ndarray:
        """(width,): the user's column that each of the matrix's comes from."""
        return np.arange(self.count) if self.encoding is None else self.encoding.owners

    @cached_property
    def used(self) -> np.ndarray:
        """The positions of the user's columns that reach the matrix."""
        return np.unique(self.owners)

    def used_part(self, values: Array) -> Array:
        """The values without the columns that are not used. Only a table on the host has those."""
        return values if len(self.used) == self.count else values[:, self.used]

    @cached_property
    def slope_columns(self) -> np.ndarray:
        """(count,): the matrix's column whose derivative is that by each of the user's, or −1 if there is none."""
        smooth, found = np.flatnonzero(self._values_of_kinds("number", "duration")), np.full(self.count, -1)
        found[self.owners[smooth]] = smooth
        return found

    @cached_property
    def are_discrete(self) -> np.ndarray:
        """(width,): the matrix's columns between whose values no row can lie, such as all that a category makes."""
        if self.encoding is None:
            return np.zeros(self.count, dtype=bool)
        has_levels = [position for position, column in self.kinds.items() if column.kind in ("category", "boolean")]
        are_indicators = [self.encoding.is_of_kind(kind) for kind in ("gap", "level", "weekday")]
        return np.any([np.isin(self.owners, has_levels), *are_indicators], axis=0)

    def _values_of_kinds(self, *kinds: str) -> np.ndarray:
        if self.encoding is None:
            return np.ones(self.count, dtype=bool)
        others = [position for position, column in self.kinds.items() if column.kind not in kinds]
        return self.encoding.is_of_kind("value") & ~np.isin(self.owners, others)

    def kind_of(self, position: int) -> str:
        """What a column is read as: "number", "code", "boolean", "date", "duration", "category" or "unused"."""
        return self.kinds.get(position, NUMBER).kind

    def name_of(self, position: int) -> Any:
        """What messages call a column."""
        return position if self.names is None else self.names[position]

    def read(self, X: Any, backend: Backend, owner: str) -> Matrix:
        """The values of later data. Other columns get scikit-learn's errors and warnings, which name the `owner`."""
        if isinstance(X, Matrix):  # it has been read already
            return X
        table = open_table(X, backend)
        require_same_columns(table, self.count, self._listed_names, owner)
        if self.encoding is None:
            _refuse_all_but_numbers(table)
        return Matrix(self.values_of(table), table.restore)

    @cached_property
    def _listed_names(self) -> list[str] | None:
        return None if self.names is None else self.names.tolist()

    def values_of(self, table: Table) -> Array:
        """The values (r, count) of a table that has these columns. Those of rows that are not used mean nothing."""
        if not self.kinds and table.numbers is not None:
            return table.numbers
        if table.n_rows == 1 and table.array is None:
            return self._values_of_row(table)
        used = slice(None) if table.used is None else table.used
        values = np.zeros((self.count, table.n_rows))  # each column is written in one run
        for position, column in enumerate(self._each):
            values[position, used] = np.nan if column.kind == "unused" else column.values(table.cells(position))
        return values.T

    def _values_of_row(self, table: Table) -> np.ndarray:
        """A lone row is read a cell at a time, since each operation on an array costs as much as many cells do."""
        values = []
        for position, (column, cell) in enumerate(zip(self._each, table.frame.first_row(), strict=True)):
            value = np.nan if column.kind == "unused" else column.value_of(cell)
            values.append(column.values(table.cells(position))[0] if value is None else value)
        return np.array([values], dtype=np.float64)

    @cached_property
    def _each(self) -> list[Column]:
        return [self.kinds.get(position, NUMBER) for position in range(self.count)]

    def encode(self, values: Array) -> Array:
        """The matrix of a chunk of rows, where they lie."""
        return values if self.encoding is None else self.encoding.apply(values)

    def matrix(self, values: Array, used: np.ndarray | None = None) -> Array | EncodedRows:
        """The matrix, with its `used` rows checked. It is the values themselves if those need no encoding."""
        if self.is_plain and first_nonfinite(values, used) is None:
            return values
        self.require_usable(values, used)
        assert self.encoding is not None
        return EncodedRows(values, self.encoding)

    def require_usable(self, values: Array, used: np.ndarray | None = None) -> None:
        """Raise, naming the column, if the `used` rows hold infinity, or gaps that there is no encoding to fill."""
        if self.encoding is None:
            self.require_finite(values, used)
        else:
            self.refuse_infinity(values, used)

    def require_finite(self, values: Array, used: np.ndarray | None = None) -> None:
        """Raise, naming the column, if the `used` rows hold NaN or infinity."""
        where = first_nonfinite(values, used)
        if where is not None:
            raise ValueError(
                f"X has NaN or infinity in column {self.name_of(where[1])!r}, row {where[0]}. "
                "Fill missing values, with SimpleImputer for example, or drop those rows."
            )

    def refuse_infinity(self, values: Array, used: np.ndarray | None = None) -> None:
        """Raise, naming the column, if the `used` rows hold infinity."""
        where = first_nonfinite(values, used, allow_nan=True)
        if where is not None:
            raise ValueError(
                f"X has infinity in column {self.name_of(where[1])!r}, row {where[0]}. "
                "Give a finite number, or NaN if the value is unknown."
            )

    def refuse_dates(self, taker: str) -> None:
        """Raise, naming the column, if there is a date. Only our reader knows the model's clock."""
        for position, column in self.kinds.items():
            if column.kind == "date":
                raise ValueError(
                    f"Column {self.name_of(position)!r} of this model is of the kind 'date', which {taker} can't take. "
                    "Fit a model to numbers that you make from it, such as the day of the year."
                )

    def record(self) -> dict[str, Any]:
        """The columns as plain values and host arrays."""
        kinds = [{"position": position, **column.record()} for position, column in self.kinds.items()]
        encoding = self.encoding and self.encoding.record()
        return {"count": self.count, "names": self.names, "kinds": kinds, "encoding": encoding}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Columns":
        """The inverse of `record`."""
        kinds = {item["position"]: Column.from_record(item) for item in record["kinds"]}
        columns = cls(record["count"], record["names"], kinds, record["encoding"] and Encoding(**record["encoding"]))
        if not columns._is_consistent():
            raise ValueError("The columns' names, kinds and encoding don't match.")
        return columns

    def _is_consistent(self) -> bool:
        if self.names is not None and self.names.shape != (self.count,):
            return False
        if self.encoding is None:
            return not self.kinds
        if self.count > self.width + len(self.kinds):
            return False
        if not {*self.kinds, *self.owners.tolist()} <= set(range(self.count)):
            return False
        for feature in self.encoding.features:
            n_levels = len(self.kinds.get(feature.owner, NUMBER).levels)
            in_table = n_levels > 0 and 0 <= feature.constant <= len(self.encoding.table) - n_levels
            if feature.kind == "lookup" and not in_table:
                return False
        return True


def _refuse_all_but_numbers(table: Table) -> None:
    for cells in table.all_cells:
        if cells.kind not in ("number", "boolean") and not cells.is_empty:
            raise ValueError(
                f"Column {cells.name!r} of X holds {cells.description}, and this model takes only numbers. "
                "Convert the column or drop it. A new CascadeRegressor or CascadeClassifier takes it as it is."
            )
