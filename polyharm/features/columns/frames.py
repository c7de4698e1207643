"""The data frames of each library, as tables.

narwhals serves for all of them, but its wrappers cost more than predicting a row does. So pandas and polars are
asked directly.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from ...backends import Array
from .cells import Cells, cells_of_items, cells_of_vector, unreadable


class Frame:
    """A frame of any library that narwhals knows.

    Attributes:
        native: The user's own.
    """

    def __init__(self, native: Any) -> None:
        self.native = native

    @cached_property
    def _wrapped(self) -> Any:
        return nw.from_native(self.native, eager_only=True)

    @cached_property
    def names(self) -> list[Any]:
        """The columns' names."""
        return list(self._wrapped.columns)

    def numbers(self) -> Array | None:
        """The matrix of the cells, if every column has a numeric dtype."""
        are_numbers = all(dtype.is_integer() or dtype.is_float() for dtype in self._wrapped.schema.dtypes())
        return self._wrapped.to_numpy() if are_numbers else None

    def first_row(self) -> Sequence[Any]:
        """Its cells, as Python's objects."""
        return self._wrapped.rows()[0]

    @cached_property
    def _series(self) -> list[Any]:
        return list(self._wrapped.iter_columns())

    def cells(self, position: int, rows: np.ndarray | None) -> Cells:
        """Some `rows` of one column, or all."""
        series = self._series[position] if rows is None else self._series[position][rows]
        name, dtype = series.name, series.dtype
        if dtype.is_nested():
            raise unreadable(name, "lists, dicts or the like")
        if dtype == nw.Datetime and dtype.time_zone:
            in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return cells_of_vector(name, in_utc.to_numpy(), dtype.time_zone)
        if dtype not in (nw.String, nw.Categorical, nw.Enum):
            return cells_of_vector(name, series.to_numpy())
        encoded = series.to_arrow().dictionary_encode()
        items, positions = encoded.dictionary.to_pylist(), encoded.indices.cast("int64").fill_null(-1).to_numpy()
        listed = None if dtype == nw.String else items
        return cells_of_items(name, items, positions, listed=listed, is_ordered=encoded.type.ordered)


class PolarsFrame(Frame):
    """A frame of polars."""

    @cached_property
    def names(self) -> list[Any]:
        return self.native.columns

    def numbers(self) -> Array | None:
        polars, dtypes = nw.dependencies.get_polars(), set(self.native.dtypes)
        if not all(dtype.is_integer() or dtype.is_float() for dtype in dtypes):
            return None
        too_wide = dtypes & {polars.Int128, polars.UInt128}
        return (self.native.cast(polars.Float64) if too_wide else self.native).to_numpy()

    def first_row(self) -> Sequence[Any]:
        return self.native.row(0)

    def cells(self, position: int, rows: np.ndarray | None) -> Cells:
        polars, series = nw.dependencies.get_polars(), self.native.to_series(position)
        series, dtype = series if rows is None else series[rows], series.dtype
        if isinstance(dtype, polars.String | polars.Categorical | polars.Enum):
            # With a list of levels of its own, so that the one that polars shares stays as it was.
            categories = polars.Categories.random()
            levels = series.cast(polars.Categorical(categories))
            items = categories.to_series().to_list()
            positions = np.nan_to_num(levels.to_physical().to_numpy(), nan=-1).astype(np.int64)
            if isinstance(dtype, polars.Enum):
                return cells_of_items(series.name, items, positions, listed=list(dtype.categories), is_ordered=True)
            return cells_of_items(series.name, items, positions, listed=None if dtype == polars.String else items)
        if isinstance(dtype, polars.Int128 | polars.UInt128):  # which NumPy lacks
            return cells_of_vector(series.name, np.array(series.to_list(), dtype=object))
        if dtype.is_nested():
            raise unreadable(series.name, "lists, dicts or the like")
        return cells_of_vector(series.name, series.to_numpy(), getattr(dtype, "time_zone", None))


class PandasFrame(Frame):
    """A frame of pandas."""

    @cached_property
    def names(self) -> list[Any]:
        names = self.native.columns
        is_arrow = getattr(names.dtype, "storage", None) == "pyarrow"  # pandas would list those by way of NumPy
        return names.array.__arrow_array__().to_pylist() if is_arrow else names.tolist()

    @cached_property
    def _arrays(self) -> list[Any]:
        # The public way builds a Series for each column, and takes ten times as long.
        if hasattr(type(self.native), "_iter_column_arrays"):
            return list(self.native._iter_column_arrays())
        return [one.to_numpy() if isinstance(one.dtype, np.dtype) else one.array for _, one in self.native.items()]

    def numbers(self) -> Array | None:
        dtypes = {array.dtype for array in self._arrays}
        if not all(dtype.kind in "fiu" for dtype in dtypes):
            return None
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return self.native.to_numpy()
        return np.stack([self.cells(position, None).numbers for position in range(len(self._arrays))], axis=1)

    def first_row(self) -> Sequence[Any]:
        return [array[0] for array in self._arrays]

    def cells(self, position: int, rows: np.ndarray | None) -> Cells:
        name, array = self.names[position], self._arrays[position]
        array, dtype = array if rows is None else array[rows], array.dtype
        if isinstance(dtype, np.dtype):
            return cells_of_vector(name, np.asarray(array))
        if dtype.name == "category":
            levels = dtype.categories.tolist()
            return cells_of_items(name, levels, array.codes.astype(np.int64), listed=levels, is_ordered=dtype.ordered)
        if dtype.kind in "fiu":
            with_nan = array.astype(np.float64) if np.any(array.isna()) else array
            return cells_of_vector(name, np.asarray(with_nan))
        if hasattr(dtype, "tz"):
            return cells_of_vector(name, array.tz_convert(None).to_numpy(), dtype.tz)
        if hasattr(dtype, "pyarrow_dtype"):
            table = nw.dependencies.get_pyarrow().table({str(name): array})
            return Frame(table).cells(0, None)
        positions, items = array.factorize()
        return cells_of_items(name, items.tolist(), positions)
