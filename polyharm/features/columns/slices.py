"""Rows that vary along some columns and are typical in the rest, for looking at a model."""

from typing import Any, NamedTuple

import numpy as np

from ...backends import ceil_div, get_backend
from ...backends.placement import on_host
from .clock import DAY
from .column import NUMBER
from .columns import Columns
from .table import open_table

_DISCRETE = ("category", "boolean", "code")
_MOST_LEVELS = 30


class Sweep(NamedTuple):
    """Steps along one column.

    Attributes:
        position: The column's.
        values: (k,), as the model reads them.
        shown: (k,), as people do: numbers, NumPy's dates, or text.
    """

    position: int
    values: np.ndarray
    shown: np.ndarray

    @property
    def is_discrete(self) -> bool:
        """Whether there is nothing between its steps."""
        return self.shown.dtype.kind == "U"


def typical_row(columns: Columns, values: np.ndarray) -> np.ndarray:
    """(count,): each column's median, or its commonest level."""
    row = np.full(columns.count, np.nan)
    for position, column in enumerate(values.T):
        known = column[~np.isnan(column)]
        if not len(known):
            continue
        if columns.kind_of(position) in _DISCRETE:
            row[position] = _commonest(known)[0]
        elif columns.kind_of(position) == "date":
            row[position] = np.quantile(known, 0.5, method="lower")  # between two days lies a noon
        else:
            row[position] = np.median(known)
    return row


def given_row(columns: Columns, row: Any) -> np.ndarray:
    """(count,): the values of a user's row, which is a sequence or a table of one row."""
    row = on_host(row)
    if len(getattr(row, "shape", ())) != 2:
        row = np.array(list(row), dtype=object).reshape(1, -1)
    table = open_table(row, get_backend("numpy"))
    if table.n_columns != columns.count:
        raise ValueError(f"The row has {table.n_columns} columns, and the model has {columns.count}.")
    return np.asarray(columns.values_of(table)[0], dtype=np.float64)


def sweep(columns: Columns, position: int, values: np.ndarray, size: int) -> Sweep:
    """At most `size` steps over the range of a column's `values` (r,), or over its commonest levels."""
    column, known = columns.kinds.get(position, NUMBER), values[~np.isnan(values)]
    if not len(known):
        raise ValueError(f"Column {columns.name_of(position)!r} has no values that the model uses.")
    if column.kind in _DISCRETE:
        steps = np.sort(_commonest(known)[:_MOST_LEVELS])
        return Sweep(position, steps, np.array([column.text_of(step) for step in steps]))
    if column.kind == "date":
        steps = _dates(known.min(), known.max(), size)
        return Sweep(position, steps, (1e6 * steps).astype("datetime64[us]"))
    steps = np.linspace(known.min(), known.max(), size)
    return Sweep(position, steps, steps)


def _commonest(values: np.ndarray) -> np.ndarray:
    different, counts = np.unique(values, return_counts=True)
    return different[np.argsort(-counts, kind="stable")]


def _dates(first: float, last: float, size: int) -> np.ndarray:
    """Steps too long to follow the hours or the weekdays are whole days or weeks, so that those don't alias."""
    days = int((last - first) // DAY)
    if days < size / 12:
        return np.linspace(first, last, size)
    step = 1 if days < size else 7 * ceil_div(days + 1, 7 * size)
    return first + DAY * np.arange(0, days + 1, step)
