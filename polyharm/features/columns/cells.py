"""One column of a user's table, in a form that doesn't depend on its library or its dtype."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .clock import seconds_of
from .text import is_null, is_number, spelling


@dataclass(frozen=True, eq=False)
class Cells:
    """A column as it was given. It has `numbers`, or `items` and `positions`, or all three.

    Attributes:
        name: What messages call it.
        kind: "number", "boolean", "date", "duration", or "text" for all other objects.
        numbers: (r,), with NaN for gaps. Dates and durations are seconds, and dates with a zone are in UTC.
        items: Its different cells, and perhaps some that no row has.
        positions: (r,). Each row's place in `items`.
        zone: The time zone of its dates, if they have one.
        listed: If its dtype is categorical, the levels that the dtype lists. Otherwise None.
        is_ordered: Whether the dtype gives those an order.
    """

    name: Any
    kind: str
    numbers: np.ndarray | None = None
    items: list[Any] | None = None
    positions: np.ndarray | None = None
    zone: str | None = None
    listed: list[Any] | None = None
    is_ordered: bool = False

    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """`items` and `positions`, also for a column that has only numbers."""
        if self.items is not None and self.positions is not None:
            return self.items, self.positions
        assert self.numbers is not None
        different, positions = np.unique(self.numbers, return_inverse=True)
        if self.kind == "boolean":
            return [None if is_null(item) else bool(item) for item in different.tolist()], positions
        return different.tolist(), positions

    def spelled(self, item: Any) -> str:
        """An item's text. A gap's is ""."""
        text = spelling(item)
        if text is not None:
            return text
        if isinstance(item, complex | np.complexfloating):
            raise ValueError(f"Complex data not supported: give column {self.name!r} of X as two real ones.")
        raise unreadable(self.name, f"{item!r:.80}")

    @property
    def is_empty(self) -> bool:
        """Whether it has only gaps. Its dtype then says nothing."""
        if self.numbers is None:
            return not any(map(self.spelled, self.distinct()[0]))
        return bool(np.isnan(self.numbers).all())

    @property
    def description(self) -> str:
        """What it holds, for a message."""
        if self.kind == "text":
            return f"text or dates, such as {next(filter(None, map(self.spelled, self.distinct()[0])))!r}"
        return f"{self.kind}s with a time zone" if self.zone else f"{self.kind}s"


def cells_of_vector(name: Any, vector: np.ndarray, zone: Any = None) -> Cells:
    """The cells of a NumPy vector of any dtype. Dates with a `zone`, or with a zone's name, are given in UTC."""
    match vector.dtype.kind:
        case "b":
            return Cells(name, "boolean", vector)
        case "f" | "i" | "u":
            return Cells(name, "number", vector)
        case "M":
            return Cells(name, "date", seconds_of(vector), zone=zone and str(getattr(zone, "key", zone)))
        case "m":
            return Cells(name, "duration", seconds_of(vector))
    objects = vector.tolist()
    try:
        places = {item: place for place, item in enumerate(dict.fromkeys(objects))}
    except TypeError as error:
        raise unreadable(name, "lists, dicts or the like") from error
    return cells_of_items(name, list(places), np.fromiter(map(places.__getitem__, objects), np.int64, len(objects)))


def cells_of_items(name: Any, items: list[Any], positions: np.ndarray, **of_dtype: Any) -> Cells:
    """The cells ``items[positions]``. A position of −1 is a gap."""
    if positions.min() < 0:
        items, positions = [*items, None], np.where(positions < 0, len(items), positions)
    if not all(is_number(item) or is_null(item) for item in items) or all(map(is_null, items)):
        return Cells(name, "text", None, items, positions, **of_dtype)
    numbers = np.array([np.nan if is_null(item) else float(item) for item in items])
    are_truths = all(isinstance(item, bool | np.bool_) or is_null(item) for item in items)
    return Cells(name, "boolean" if are_truths else "number", numbers[positions], items, positions, **of_dtype)


def unreadable(name: Any, what: str) -> TypeError:
    """The error for a column that holds `what`."""
    return TypeError(
        f"Column {name!r} of X holds {what}. Each cell of this argument must be a string, a number, a boolean, "
        "a date or a duration: convert the column or drop it."
    )
