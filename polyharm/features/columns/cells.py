"""One column of a user's table, in a form that doesn't depend on its library or its dtype."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from .clock import seconds_of, storable_zone
from .text import is_null, is_number, spelling


@dataclass(frozen=True, eq=False)
class Cells:
    """A column as it was given. It has `numbers`, or `texts` and `positions`, or all three.

    Attributes:
        name: What messages call it.
        kind: "number", "boolean", "date", "duration", or "text" for all other objects.
        numbers: (r,), with NaN for gaps. Dates and durations are seconds, and dates with a zone are in UTC.
        texts: The spellings of its different cells. A gap's is "".
        positions: (r,). Each row's place in `texts`.
        zone: The time zone of its dates, if they have one.
        declared: If its dtype is categorical, the levels that the dtype lists. Otherwise None.
    """

    name: Any
    kind: str
    numbers: np.ndarray | None = None
    texts: list[str] | None = None
    positions: np.ndarray | None = None
    zone: str | None = None
    declared: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.spelled()[1] if self.numbers is None else self.numbers)

    def spelled(self) -> tuple[list[str], np.ndarray]:
        """`texts` and `positions`, also for a column that has only numbers."""
        if self.texts is not None and self.positions is not None:
            return self.texts, self.positions
        assert self.numbers is not None
        different, positions = np.unique(self.numbers, return_inverse=True)
        items = different.tolist()
        if self.kind == "boolean":
            items = [None if is_null(item) else bool(item) for item in items]
        return [spelling(item) or "" for item in items], positions

    @property
    def is_empty(self) -> bool:
        """Whether it has only gaps. Its dtype then says nothing."""
        if self.numbers is None:
            return not any(self.spelled()[0])
        return bool(np.isnan(self.numbers).all())

    @property
    def description(self) -> str:
        """What it holds, for a message."""
        if self.kind == "text":
            return f"text or dates, such as {next(text for text in self.spelled()[0] if text)!r}"
        return f"{self.kind}s with a time zone" if self.zone else f"{self.kind}s"


def cells_of_series(series: Any) -> Cells:
    """The cells of a narwhals series."""
    name, dtype = series.name, series.dtype
    if dtype.is_integer() or dtype.is_float():
        return Cells(name, "number", series.to_numpy())
    if dtype == nw.Datetime and dtype.time_zone:
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Cells(name, "date", seconds_of(in_utc.to_numpy()), zone=storable_zone(dtype.time_zone))
    if dtype in (nw.Datetime, nw.Date, nw.Duration, nw.Boolean):
        return cells_of_vector(name, series.to_numpy())
    cells = _cells_of_objects(name, series.to_list())
    if dtype in (nw.Categorical, nw.Enum):
        return replace(cells, declared=_declared_levels(series))
    return cells


def _declared_levels(series: Any) -> tuple[str, ...]:
    if series.dtype == nw.Enum:
        levels = series.dtype.categories
    elif series.implementation.is_pandas_like() and series.to_native().dtype == "category":
        levels = series.to_native().cat.categories.tolist()
    else:
        levels = []  # polars shares one list among all its categorical columns
    return tuple(spelling(level) or "" for level in levels)


def cells_of_vector(name: Any, vector: np.ndarray) -> Cells:
    """The cells of a NumPy vector of any dtype."""
    match vector.dtype.kind:
        case "b":
            return Cells(name, "boolean", vector)
        case "f" | "i" | "u":
            return Cells(name, "number", vector)
        case "M":
            return Cells(name, "date", seconds_of(vector))
        case "m":
            return Cells(name, "duration", seconds_of(vector))
    return _cells_of_objects(name, vector.tolist())


def _cells_of_objects(name: Any, objects: list[Any]) -> Cells:
    try:
        places = {item: place for place, item in enumerate(dict.fromkeys(objects))}
    except TypeError as error:
        raise _unreadable(name, "lists, dicts or the like") from error
    positions = np.fromiter(map(places.__getitem__, objects), np.int64)
    texts = [_spelling_in(name, item) for item in places]

    present = [item for item in places if not is_null(item)]
    if not present or not all(is_number(item) for item in present):
        return Cells(name, "text", None, texts, positions)
    numbers = np.array([np.nan if is_null(item) else float(item) for item in places])
    kind = "boolean" if all(isinstance(item, bool | np.bool_) for item in present) else "number"
    return Cells(name, kind, numbers[positions], texts, positions)


def _spelling_in(name: Any, item: Any) -> str:
    if isinstance(item, complex | np.complexfloating):
        raise ValueError(f"Complex data not supported: give column {name!r} of X as its real and imaginary parts.")
    text = spelling(item)
    if text is None:
        raise _unreadable(name, f"{item!r:.80}")
    return text


def _unreadable(name: Any, what: str) -> TypeError:
    return TypeError(
        f"Column {name!r} of X holds {what}. Each cell of this argument must be a string, a number, a boolean, "
        "a date or a duration: convert the column or drop it."
    )
