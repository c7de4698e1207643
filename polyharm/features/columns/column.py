"""What a fit found one column to be, and how the cells of such a column become values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backends import cached_property
from .cells import Cells
from .clock import on_local_clock, storable_zone
from .text import PARSERS, is_gap, moment_in, spelling

#: Each kind of column, and what messages call its values.
KINDS = {
    "number": "numbers",
    "code": "numbers",
    "boolean": "booleans",
    "date": "dates",
    "duration": "durations",
    "category": "categories",
    "unused": "nothing of use",
}
_QUANTITIES = ("number", "code", "boolean")
_ADVICE = {
    "number": "Write numbers like -1234.5, with no unit (pandas.read_csv has decimal= and thousands=).",
    "boolean": "Write true or false.",
    "date": "Write dates like 2030-12-31, or convert the column with pandas.to_datetime and its format=.",
    "duration": "Write durations like 1:30:00.",
}


@dataclass(frozen=True, eq=False)
class Column:
    """One of the user's columns.

    Attributes:
        kind: One of `KINDS`. A "code" is one of a few whole numbers that came as text, and may be a quantity or a
            label. A column is "unused" if it held only identifiers, only gaps, or one text.
        levels: A category's different texts. A gap's is "".
        zone: The time zone whose clock dates are read on, or None if they have none.
    """

    kind: str
    levels: tuple[str, ...] = ()
    zone: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS or not all(isinstance(level, str) for level in self.levels):
            raise ValueError("A column has an unknown kind, or levels that are not text.")
        if self.zone is not None and storable_zone(self.zone) != self.zone:
            raise ValueError(f"A column has the time zone {self.zone!r}, which is unknown here.")

    def values(self, cells: Cells) -> np.ndarray:
        """The cells' values (r,), with NaN for gaps and for unseen levels."""
        if self.kind == "category":
            return self._positions_among_levels(cells)
        if self.kind == "unused" or cells.is_empty:
            return np.full(len(cells), np.nan)
        values = self._parsed(cells) if cells.numbers is None else self._as_given(cells, cells.numbers)
        return values if self.zone is None else on_local_clock(values, self.zone)

    def text_of(self, value: float) -> str:
        """A category's, a code's or a boolean's value, in words."""
        if self.kind == "category":
            return self.levels[int(value)] or "(missing)"
        return str(bool(value)) if self.kind == "boolean" else f"{value:.0f}"

    def _as_given(self, cells: Cells, numbers: np.ndarray) -> np.ndarray:
        same_kind = cells.kind == self.kind or (cells.kind in _QUANTITIES and self.kind in _QUANTITIES)
        if not same_kind or (cells.zone is None) != (self.zone is None):
            raise self._changed(cells.name, cells.description)
        if self.kind == "boolean" and not np.all((numbers == 0) | (numbers == 1) | np.isnan(numbers)):
            raise self._changed(cells.name, "numbers other than 0 and 1")
        return numbers

    def _parsed(self, cells: Cells) -> np.ndarray:
        texts, positions = cells.spelled()
        return np.array([self._value_of(text, cells.name) for text in texts])[positions]

    def _value_of(self, text: str, name: Any) -> float:
        if is_gap(text):
            return np.nan
        value = PARSERS[self.kind](text)
        if value is None:
            raise ValueError(
                f"Column {name!r} of X is read as {KINDS[self.kind]}, but holds {text!r:.80}. "
                f"{_ADVICE.get(self.kind, _ADVICE['number'])} Leave a missing value empty. "
                "If the column holds categories, give it a categorical dtype before fitting."
            )
        moment = moment_in(text) if self.kind == "date" else None
        if moment is not None and (moment.tzinfo is None) != (self.zone is None):
            raise ValueError(f"Column {name!r} of X is read as {self._description}, but holds {text!r}.")
        return value

    def _positions_among_levels(self, cells: Cells) -> np.ndarray:
        if cells.kind in ("date", "duration") and not cells.is_empty:
            raise self._changed(cells.name, cells.description)
        texts, positions = cells.spelled()
        places = self._places
        # Numbers may stand for levels, unless they have lost something on the way, as 02134 does.
        if cells.kind != "text" and any(text and text not in places for text in texts) and not self._lists_numbers:
            raise self._changed(cells.name, cells.description)
        of_gap = places.get("", np.nan)
        return np.array([places.get(text, of_gap if is_gap(text) else np.nan) for text in texts])[positions]

    @cached_property
    def _places(self) -> dict[str, float]:
        return {level: float(place) for place, level in enumerate(self.levels)}

    @cached_property
    def _lists_numbers(self) -> bool:
        """Whether every level is how a number or a boolean is spelled."""
        others = set(self.levels) - {"", "true", "false"}
        return all(level == spelling(PARSERS["number"](level)) for level in others)

    @property
    def _description(self) -> str:
        if self.kind != "date":
            return KINDS[self.kind]
        return "dates with a time zone" if self.zone else "dates without a time zone"

    def _changed(self, name: Any, present: str) -> ValueError:
        return ValueError(
            f"Column {name!r} of X holds {present}, but the model was fitted to {self._description} there. "
            "Read or convert it as the training data was."
        )

    def record(self) -> dict[str, Any]:
        """The fields as plain values."""
        return {"kind": self.kind, "levels": list(self.levels), "zone": self.zone}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Column":
        """The inverse of `record`."""
        return cls(record["kind"], tuple(record["levels"]), record["zone"])


NUMBER = Column("number")
