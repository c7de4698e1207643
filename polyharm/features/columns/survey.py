"""Decides what kind of column each one is, from what all processes have of it."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ...training.processes import Processes
from .cells import Cells
from .column import KINDS, NUMBER, Column
from .table import Table
from .text import is_gap, kind_of, moment_in

#: Text that spells at most this many whole numbers, each many times, may be codes.
_MOST_CODES, _LEAST_ROWS_PER_CODE = 50, 10
_WHOLE_NUMBER = re.compile(r"-?\d+(\.0*)?")
#: A column holds identifiers if this share of its cells occur once only.
_IDENTIFIER_SHARE = 0.9


class _Summary(NamedTuple):
    """What one process has of a column. `counts` has the rows of each text, where the kind is "text"."""

    kind: str
    counts: Counter[str]
    zone: str | None = None
    declared: tuple[str, ...] | None = None


def survey(table: Table, names: np.ndarray | None, processes: Processes, more_to_come: bool) -> dict[int, Column]:
    """The columns that are not plain numbers, by position. They are the same on every process."""
    everyones = processes.gather((table.n_columns, [_summary(cells, more_to_come) for cells in table.cells]))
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
    if cells.kind != "text" and cells.declared is None and not is_blank:
        return _Summary(cells.kind, Counter(), cells.zone)
    texts, positions = cells.spelled()
    counts: Counter[str] = Counter()
    for text, times in zip(texts, np.bincount(positions).tolist(), strict=True):
        counts[text] += times
    return _Summary("text", counts, declared=cells.declared)


def _column(name: Any, summaries: tuple[_Summary, ...], more_to_come: bool) -> Column:
    counts = sum((summary.counts for summary in summaries), Counter())
    if any(summary.declared is not None for summary in summaries):
        declared = {level for summary in summaries for level in summary.declared or ()}
        return _category(name, counts, declared if more_to_come else set(), more_to_come)

    texts = sorted(text for text in counts if not is_gap(text))
    typed = [summary for summary in summaries if summary.kind != "text"]
    kinds = {summary.kind for summary in typed} | ({kind_of(texts)} if texts else set())
    if len(kinds) > 1:
        found = " and ".join(sorted(KINDS[kind] for kind in kinds))
        raise ValueError(f"Column {name!r} of X holds {found} on different processes: give it one dtype on all.")
    kind = kinds.pop() if kinds else "category"
    if kind == "category":
        return _category(name, counts, set(), more_to_come)
    if kind == "date":
        return Column(kind, zone=typed[0].zone if typed else _zone_of(texts[0]))
    if kind == "number":
        return Column("code") if not typed and _may_be_codes(texts, counts) else NUMBER
    return Column(kind)


def _category(name: Any, counts: Counter[str], declared: set[str], more_to_come: bool) -> Column:
    """Its levels are sorted, so that the order of the rows doesn't matter."""
    levels, present = set(counts), counts.total() - counts[""]
    single = {text for text, times in counts.items() if times == 1}
    if len(single) >= _IDENTIFIER_SHARE * present and not more_to_come:
        levels -= single
    levels |= declared
    if more_to_come and not any(levels):
        raise ValueError(
            f"Column {name!r} of X has only gaps, and the first call of partial_fit fixes what a column is. "
            "Give it a numeric dtype, or a categorical one that lists its levels."
        )
    is_constant = len(counts) == 1 and not more_to_come
    return Column("unused") if is_constant or not levels else Column("category", tuple(sorted(levels)))


def _zone_of(text: str) -> str | None:
    """Text gives offsets, which change with the season and name no zone."""
    moment = moment_in(text)
    return "UTC" if moment is not None and moment.tzinfo is not None else None


def _may_be_codes(texts: list[str], counts: Counter[str]) -> bool:
    are_few = 2 < len(texts) <= min(_MOST_CODES, counts.total() / _LEAST_ROWS_PER_CODE)
    return are_few and all(_WHOLE_NUMBER.fullmatch(text) for text in texts)
