"""What a fit found one column to be, and how the cells of such a column become values."""

from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from hashlib import blake2b
from itertools import compress
from typing import Any

import numpy as np

from .cells import Cells
from .clock import offset_at, on_local_clock, zone_named
from .text import duration_in, is_gap, is_number, moment_in, number_in, spelling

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
#: A float holds any whole number of this many digits.
MOST_EXACT_DIGITS = 15
# No cell's spelling starts with a space.
_DIGEST_MARK, _DIGEST_BYTES = " #", 3
_QUANTITIES = ("number", "code", "boolean")
_ADVICE = {
    "number": "Write numbers like -1234.5, with no unit (pandas.read_csv has decimal= and thousands=).",
    "boolean": "Write true or false.",
    "date": "Write dates like 2030-12-31, or convert the column with pandas.to_datetime and its format=.",
    "duration": "Write durations like 1:30:00.",
}


def digest_of(text: str) -> str:
    """A level that stands for a text in any letter case. It is too short to give the text back."""
    content = text.casefold().encode(errors="surrogatepass")
    return _DIGEST_MARK + blake2b(content, digest_size=_DIGEST_BYTES).hexdigest()


@dataclass(frozen=True, eq=False)
class Column:
    """One of the user's columns.

    Attributes:
        kind: One of `KINDS`. A "code" is one of a few whole numbers that came as text, and may be a quantity or a
            label. A column is "unused" if it held only identifiers, only gaps, or one text.
        levels: A category's different texts, or their digests. A gap's is "".
        zone: The time zone whose clock dates are read on, or None if they have none.
        is_ordered: Whether the levels are steps on a scale.
    """

    kind: str
    levels: tuple[str, ...] = ()
    zone: str | None = None
    is_ordered: bool = False

    def __post_init__(self) -> None:
        if self.kind not in KINDS or not all(isinstance(level, str) for level in self.levels):
            raise ValueError("A column has an unknown kind, or levels that are not text.")
        if self.zone is not None and zone_named(self.zone) is None:
            raise ValueError(f"A column has the time zone {self.zone!r}, which is unknown here.")

    def values(self, cells: Cells) -> np.ndarray:
        """The cells' values (r,), with NaN for gaps and for unseen levels."""
        if cells.numbers is not None and self.kind != "category":
            return self._as_given(cells, cells.numbers)
        if cells.kind in ("date", "duration") and not cells.is_empty:
            raise self._changed(cells.name, cells.description)
        items, positions = cells.distinct()
        values = [self.value_of(item) for item in items]
        if None in values:
            is_present = np.bincount(positions, minlength=len(items)) > 0  # a dtype may list levels that no row has
            for item, value in compress(zip(items, values, strict=True), is_present):
                if value is None:
                    self._refuse_if_misfit(item, cells)
        return np.array(values, dtype=np.float64)[positions]

    def value_of(self, cell: Any) -> float | None:
        """One cell's value. It is None for an unseen level, and for what this kind of column can't hold."""
        if self.kind == "number" and isinstance(cell, float | int | np.float32 | np.int64):
            return cell
        if type(cell) is str and cell in self._places:
            return self._places[cell]
        text = spelling(cell)
        if text is None:
            return None
        if self.kind == "category":
            return self._place_of(text)
        if is_gap(text):
            return np.nan
        if self.kind == "date":
            return None if is_number(cell) else self._date_in(text)
        if self.kind == "duration":
            return duration_in(text)
        number = number_in(text)
        return number if self.kind != "boolean" or number in (0, 1) else None

    def text_of(self, value: float) -> str:
        """A category's, a code's or a boolean's value, in words."""
        if self.kind == "category":
            level = self.levels[int(value)]
            return f"(rare {level.strip()})" if level.startswith(_DIGEST_MARK) else level or "(missing)"
        return str(bool(value)) if self.kind == "boolean" else f"{value:.0f}"

    def _as_given(self, cells: Cells, numbers: np.ndarray) -> np.ndarray:
        same_kind = cells.kind == self.kind or (cells.kind in _QUANTITIES and self.kind in _QUANTITIES)
        if not (same_kind and (cells.zone is None) == (self.zone is None)) and not cells.is_empty:
            raise self._changed(cells.name, cells.description)
        is_flag = self.kind == "boolean" and cells.kind != "boolean"
        if is_flag and not np.all((numbers == 0) | (numbers == 1) | np.isnan(numbers)):
            raise self._changed(cells.name, "numbers other than 0 and 1")
        return numbers if self.zone is None else on_local_clock(numbers, self.zone)

    def _date_in(self, text: str) -> float | None:
        moment = moment_in(text)
        if moment is None or (moment.tzinfo is None) != (self.zone is None):
            return None
        if self.zone is None:
            return moment.replace(tzinfo=UTC).timestamp()
        return moment.timestamp() + offset_at(moment.timestamp(), self.zone)

    def _place_of(self, text: str) -> float | None:
        """A level is sought as it is spelled, then in any case, then as a gap or a number, and last by its digest."""
        places = self._places
        for key in text, text.casefold():
            if key in places:
                return places[key]
        if is_gap(text):
            return places.get("", np.nan)
        if self._places_of_numbers and (number := number_in(text)) in self._places_of_numbers:
            return self._places_of_numbers[number]
        return places.get(digest_of(text)) if self._has_digests else None

    @cached_property
    def _has_digests(self) -> bool:
        return any(level.startswith(_DIGEST_MARK) for level in self.levels)

    def _refuse_if_misfit(self, item: Any, cells: Cells) -> None:
        """Raise unless an item that has no value is an unseen level."""
        if self.kind == "category" and isinstance(item, str):
            return
        text = cells.spelled(item)
        if self.kind != "category":
            raise ValueError(
                f"Column {cells.name!r} of X is read as {self._description}, but holds {text!r:.80}. "
                f"{_ADVICE.get(self.kind, _ADVICE['number'])} Leave a missing value empty."
            )
        # Numbers may stand for levels, unless they have lost something on the way, as 02134 does.
        if cells.kind != "text" and self._places_of_numbers is None:
            raise self._changed(cells.name, cells.description)

    @cached_property
    def _places(self) -> dict[str, float]:
        """Each level's place, by its spelling and by that in lower case."""
        exact = {level: float(place) for place, level in enumerate(self.levels)}
        return {level.casefold(): place for level, place in exact.items()} | exact

    @cached_property
    def _places_of_numbers(self) -> dict[float | None, float] | None:
        """Each level's place by its number, if every level is how a number or a boolean is spelled."""
        levels = [level for level in self.levels if level and not level.startswith(_DIGEST_MARK)]
        if not all(map(_is_plain_number, levels)):
            return None
        # Floats can't tell long whole numbers apart.
        return {number_in(level): self._places[level] for level in levels if len(level) <= MOST_EXACT_DIGITS}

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
        return {"kind": self.kind, "levels": list(self.levels), "zone": self.zone, "is_ordered": self.is_ordered}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Column":
        """The inverse of `record`."""
        return cls(record["kind"], tuple(record["levels"]), record["zone"], record.get("is_ordered", False))


def _is_plain_number(text: str) -> bool:
    return text in ("true", "false", spelling(number_in(text))) or (text.isdecimal() and text[0] != "0")


NUMBER = Column("number")
