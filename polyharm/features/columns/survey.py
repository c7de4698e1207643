"""Decides what kind of column each one is, from what all processes have of it."""

import re
import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ...training.processes import Processes
from .cells import Cells
from .clock import zone_named
from .column import KINDS, MOST_EXACT_DIGITS, NUMBER, Column
from .levels import category_of_dtype, category_of_text, mostly_single
from .table import Table
from .text import CASTS, is_gap, moment_in, number_in

# Text makes a good category if it has at most so many levels, or so many rows for each.
_FEW_LEVELS, _ROWS_PER_LEVEL = 20, 5
_MOST_CODES, _ROWS_PER_CODE = 50, 10
_MOST_EXAMINED = 2000
_DIGIT, _LETTER = re.compile(r"\d"), re.compile(r"[^\W\d_]")


class _Summary(NamedTuple):
    """What one process has of a column. `counts` has the rows of each text, where the kind is "text"."""

    kind: str
    counts: Counter[str]
    zone: str | None = None
    listed: list[str] | None = None
    is_ordered: bool = False


def survey(table: Table, names: np.ndarray | None, processes: Processes, more_to_come: bool) -> dict[int, Column]:
    """The columns that are not plain numbers, by position. They are the same on every process."""
    everyones = processes.gather((table.n_columns, [_summary(cells, more_to_come) for cells in table.all_cells]))
    if any(count != table.n_columns for count, _ in everyones):
        raise ValueError(f"The processes have {[count for count, _ in everyones]} columns: give each the same ones.")
    if not any(summaries for _, summaries in everyones):
        return {}
    all_numbers = [_Summary("number", Counter())] * table.n_columns
    by_column = zip(*(summaries or all_numbers for _, summaries in everyones), strict=True)
    found = {j: _column(j if names is None else names[j], parts, more_to_come) for j, parts in enumerate(by_column)}
    return {position: column for position, column in found.items() if column is not NUMBER}


def _summary(cells: Cells, more_to_come: bool) -> _Summary:
    # A column of gaps may have any dtype, but that is all there is to go by for the rows to come.
    is_blank = cells.is_empty and not more_to_come
    if cells.kind != "text" and cells.listed is None and not is_blank:
        return _Summary(cells.kind, Counter(), cells.zone)
    items, positions = cells.distinct()
    counts: dict[str, int] = {}
    for item, times in zip(items, np.bincount(positions, minlength=len(items)).tolist(), strict=True):
        if times:
            text = cells.spelled(item)
            counts[text] = counts.get(text, 0) + times
    listed = None if cells.listed is None else [cells.spelled(level) for level in cells.listed]
    zone = next((getattr(item.tzinfo, "key", None) for item in items if getattr(item, "tzinfo", None)), None)
    return _Summary("text", Counter(counts), zone, listed, cells.is_ordered)


def _column(name: Any, summaries: tuple[_Summary, ...], more_to_come: bool) -> Column:
    counts: Counter[str] = Counter()
    for summary in summaries:
        counts.update(summary.counts)
    if any(summary.listed is not None for summary in summaries):
        listed = list(dict.fromkeys(level for summary in summaries for level in summary.listed or ()))
        return category_of_dtype(name, counts, listed, all(summary.is_ordered for summary in summaries), more_to_come)

    texts = [text for text in counts if not is_gap(text)]
    typed = [summary for summary in summaries if summary.kind != "text"]
    kinds = {summary.kind for summary in typed} | ({_kind_of(texts)} if texts else set())
    if len(kinds) > 1:
        found = " and ".join(sorted(KINDS[kind] for kind in kinds))
        raise ValueError(f"Column {name!r} of X holds {found} on different processes: give it one dtype on all.")
    kind = kinds.pop() if kinds else "category"
    if kind == "category":
        _object_to_quantities(name, texts, counts, more_to_come)
        return category_of_text(name, counts, more_to_come)
    if kind == "date":
        zone = next((summary.zone for summary in summaries if summary.zone), None)
        return Column(kind, zone=_storable_zone(name, zone or (None if typed else _zone_of(texts[0]))))
    if kind == "number":
        return Column("code") if not typed and _may_be_codes(texts, counts) else NUMBER
    return Column(kind)


def _kind_of(texts: list[str]) -> str:
    """The kind whose cast takes all of a column's different texts, or else "category"."""
    if not _are_serial_numbers(texts):
        for kind, cast in CASTS.items():
            if all(cast(text) is not None for text in texts):
                return kind
    return "category"


def _are_serial_numbers(texts: list[str]) -> bool:
    """Whether they are digits of one length that no number is written as, such as postcodes that start with 0."""
    length = len(texts[0])
    if length == 1 or not all(text.isdecimal() and len(text) == length for text in texts):
        return False
    return length > MOST_EXACT_DIGITS or any(text.startswith("0") for text in texts)


def _may_be_codes(texts: list[str], counts: Counter[str]) -> bool:
    are_few = 2 < len(texts) <= min(_MOST_CODES, counts.total() / _ROWS_PER_CODE)
    return are_few and all((number_in(text) or 0.0).is_integer() for text in texts)


def _object_to_quantities(name: Any, texts: list[str], counts: Counter[str], more_to_come: bool) -> None:
    """Raise or warn if text that no cast takes is too varied for a category, and its values mostly hold digits."""
    examined = texts[:: len(texts) // _MOST_EXAMINED + 1]
    if 2 * sum(bool(_DIGIT.search(text)) for text in examined) <= len(examined) or _are_serial_numbers(texts):
        return
    n_words = sum(bool(_LETTER.search(text)) for text in examined)
    lacks_letters = 2 * n_words < len(examined)
    if len(texts) > _FEW_LEVELS:
        is_too_varied = _ROWS_PER_LEVEL * len(texts) > counts.total() - counts[""]
    else:
        is_too_varied = mostly_single(counts) and not more_to_come
    if not is_too_varied and not (lacks_letters and len(texts) > _MOST_CODES):
        return

    nearest = max(("number", "date", "duration"), key=lambda kind: sum(CASTS[kind](t) is not None for t in examined))
    misfit = next(text for text in texts if CASTS[nearest](text) is None)
    message = (
        f"Column {name!r} of X has {len(texts)} different values, mostly with digits, such as {misfit!r:.80}. "
        "If they are quantities, write them like -1234.5 or 2030-12-31 (pandas has decimal=, thousands= and "
        "to_datetime). If they are labels or identifiers, give the column a categorical dtype, or drop it."
    )
    # Many different words among the numbers are no slips: the column holds tickets or part numbers.
    has_many_words = n_words > max(_FEW_LEVELS, len(examined) / 10)
    if is_too_varied and lacks_letters and not has_many_words:
        raise ValueError(message)
    warnings.warn(f"{message} Until then, those that repeat are taken as labels.", stacklevel=2)


def _storable_zone(name: Any, zone: str | None) -> str | None:
    if zone is None or zone_named(zone) is not None:
        return zone
    warnings.warn(
        f"Column {name!r} of X has the time zone {zone}, which has no name to be saved under, so its hours and "
        "weekdays are UTC's. Convert it to a zone such as 'Europe/Oslo'.",
        stacklevel=2,
    )
    return "UTC"


def _zone_of(text: str) -> str | None:
    """Text gives offsets, which change with the season and name no zone."""
    moment = moment_in(text)
    return "UTC" if moment is not None and moment.tzinfo is not None else None
